// cudaDeviceGetAttribute for every number from 1 to 150.
#include "show.h"

// Whether the attribute identifies one card or its place in the machine.
bool is_particular(int attribute) {
  switch (attribute) {
    case cudaDevAttrPciBusId:
    case cudaDevAttrPciDeviceId:
    case cudaDevAttrPciDomainId:
    case cudaDevAttrHostNumaId:
    case cudaDevAttrGpuPciDeviceId:
    case cudaDevAttrGpuPciSubsystemId:
      return true;
    default:
      return false;
  }
}

int main() {
  int value;
  for (int attribute = 1; attribute <= 150; attribute++) {
    if (is_particular(attribute)) continue;
    cudaError_t result = cudaDeviceGetAttribute(&value, (cudaDeviceAttr)attribute, 0);
    if (result == cudaSuccess)
      printf("%d = %d\n", attribute, value);
    else
      printf("%d -> %s\n", attribute, cudaGetErrorName(result));
  }
  SHOW(cudaDeviceGetAttribute(&value, (cudaDeviceAttr)0, 0));
  SHOW(cudaDeviceGetAttribute(&value, cudaDevAttrWarpSize, 1));
  SHOW(cudaDeviceGetAttribute(nullptr, cudaDevAttrWarpSize, 0));
}
