// Each mistake is chosen by its name. With any other argument, the program is correct.
#include <cstring>

__global__ void paint(cudaSurfaceObject_t surface, int rows, int x_scale) {
    if (threadIdx.y < rows) surf2Dwrite(1.0f + threadIdx.x, surface, threadIdx.x * x_scale, threadIdx.y);
}

template <class T> __global__ void blur(cudaTextureObject_t texture, float* out) {
    out[4 * threadIdx.y + threadIdx.x] = 2 * tex2D<T>(texture, threadIdx.x + 1.0f, threadIdx.y + 0.5f);
}

__global__ void by_index(cudaTextureObject_t texture, float* out) { out[0] = tex1Dfetch<float>(texture, 0); }

__global__ void shift(cudaSurfaceObject_t surface, bool waits) {
    float next = surf2Dread<float>(surface, 4 * threadIdx.x + 4, 0, cudaBoundaryModeClamp);
    if (waits) __syncthreads();
    surf2Dwrite(next, surface, 4 * threadIdx.x, 0);
}

__global__ void set_x(float2* pairs) { pairs[0].x = 3; }
__global__ void use_pair(cudaTextureObject_t texture, float* out, bool takes_y) {
    float2 pair = tex1Dfetch<float2>(texture, 0);
    out[0] = 2 * (takes_y ? pair.y : pair.x);
}

int main(int, char** words) {
    auto is = [&](const char* mistake) { return !strcmp(words[1], mistake); };
    float* out;
    cudaMalloc(&out, 16 * sizeof(float));
    cudaArray_t image;
    cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
    cudaMallocArray(&image, &format, 4, 4, cudaArraySurfaceLoadStore);
    cudaResourceDesc resource = {cudaResourceTypeArray, {{image}}};
    cudaTextureDesc how = {};
    how.filterMode = cudaFilterModeLinear;
    cudaTextureObject_t texture, pair_texture;
    cudaSurfaceObject_t surface;
    cudaCreateTextureObject(&texture, &resource, &how, nullptr);
    cudaCreateSurfaceObject(&surface, &resource);

    paint<<<1, dim3(4, 4)>>>(surface, is("unwritten") ? 3 : 4, is("x_in_texels") ? 1 : 4);
    shift<<<1, 4>>>(surface, !is("race"));
    if (is("destroyed")) cudaDestroyTextureObject(texture);
    if (is("freed")) cudaFreeArray(image);
    (is("wrong_type") ? blur<int> : blur<float>)<<<1, dim3(4, 4)>>>(is("no_object") ? 0 : is("surface") ? surface : texture, out);
    if (is("wrong_shape")) by_index<<<1, 1>>>(texture, out);

    float2* pairs;
    cudaMalloc(&pairs, sizeof(float2));
    resource.resType = cudaResourceTypeLinear;
    resource.res.linear = {pairs, cudaCreateChannelDesc<float2>(), sizeof(float2)};
    cudaCreateTextureObject(&pair_texture, &resource, &how, nullptr);
    set_x<<<1, 1>>>(pairs);
    use_pair<<<1, 1>>>(pair_texture, out + 15, is("unwritten_channel"));
    cudaFree(pairs);
    cudaFree(out);
    if (!is("freed")) cudaFreeArray(image);
}
