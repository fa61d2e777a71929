// Asking the compiler for the types of parameters and variables, which PTX does not record.
//
// `report` is deprecated, so each use draws a warning that lists its template arguments. c_types.py reads those from
// the log. No code is generated: the PTX is the same with these probes and without them.
// That is why facts are enums: NVRTC would give each `static constexpr` member a place in global memory.

struct __half;
struct __half2;
struct __nv_bfloat16;
struct __nv_bfloat162;
namespace cutlass {
struct half_t;
struct bfloat16_t;
}

namespace gpusim_probe {

template <long long... Facts> [[deprecated]] constexpr bool report() { return true; }

template <class T, class = size_t> struct Size { enum : long long { bytes = 0 }; };
template <class T> struct Size<T, decltype(sizeof(T))> { enum : long long { bytes = sizeof(T) }; };

template <char Letter, int Lanes = 1> struct Is { enum { letter = Letter, lanes = Lanes }; };
template <class T, bool = __is_enum(T)> struct Kind : Is<'r'> {};
template <class T> struct Kind<T, true> : Kind<__underlying_type(T)> {};
template <class T> struct Kind<T*, false> : Is<'r'> {};

#define GPUSIM_KIND(type, ...) template <> struct Kind<type> : Is<__VA_ARGS__> {};
#define GPUSIM_KINDS(type, vector, letter) \
    GPUSIM_KIND(type, letter) GPUSIM_KIND(vector##1, letter) GPUSIM_KIND(vector##2, letter, 2) \
    GPUSIM_KIND(vector##3, letter, 3) GPUSIM_KIND(vector##4, letter, 4)
GPUSIM_KIND(void, 'v')
GPUSIM_KIND(char, 'c')
GPUSIM_KIND(bool, '?')
GPUSIM_KIND(dim3, 'u', 3)
GPUSIM_KIND(__half, 'f')
GPUSIM_KIND(__half2, 'f', 2)
GPUSIM_KIND(cutlass::half_t, 'f')
GPUSIM_KIND(__nv_bfloat16, 'b')
GPUSIM_KIND(__nv_bfloat162, 'b', 2)
GPUSIM_KIND(cutlass::bfloat16_t, 'b')
GPUSIM_KINDS(float, float, 'f')
GPUSIM_KINDS(double, double, 'f')
GPUSIM_KINDS(signed char, char, 's')
GPUSIM_KINDS(short, short, 's')
GPUSIM_KINDS(int, int, 's')
GPUSIM_KINDS(long, long, 's')
GPUSIM_KINDS(long long, longlong, 's')
GPUSIM_KINDS(unsigned char, uchar, 'u')
GPUSIM_KINDS(unsigned short, ushort, 'u')
GPUSIM_KINDS(unsigned int, uint, 'u')
GPUSIM_KINDS(unsigned long, ulong, 'u')
GPUSIM_KINDS(unsigned long long, ulonglong, 'u')
#undef GPUSIM_KIND
#undef GPUSIM_KINDS

template <class T> struct Bare { using type = T; };
template <class T> struct Bare<const T> { using type = T; };
template <class T> struct Bare<volatile T> { using type = T; };
template <class T> struct Bare<const volatile T> { using type = T; };
template <class T> struct Bare<T* __restrict__> { using type = T*; };
template <class T> struct Bare<T* const __restrict__> { using type = T*; };

template <class T> struct Referred;
template <class T> struct Referred<T&> { using type = T; };

// Peels off one pointer and all array extents, and reports what is left.
template <int Id, int Position, bool Pointer, class T, long long... Extents> struct Peel {
    static_assert(report<Id, Position, Pointer, Kind<T>::letter, Kind<T>::lanes, Size<T>::bytes, Extents...>());
    enum { done = true };
};
template <int Id, int Position, class T>
struct Peel<Id, Position, false, T*> : Peel<Id, Position, true, typename Bare<T>::type> {};
template <int Id, int Position, bool Pointer, class T, size_t N, long long... Extents>
struct Peel<Id, Position, Pointer, T[N], Extents...> : Peel<Id, Position, Pointer, T, Extents..., N> {};
template <int Id, int Position, bool Pointer, class T>
struct Peel<Id, Position, Pointer, T[]> : Peel<Id, Position, Pointer, T, 0> {};

template <int Id, class T, int Position = 0>
struct Variable : Peel<Id, Position, false, typename Bare<T>::type> {};

template <int Id, class Kernel, int Position = 0> struct Parameters { enum { done = true }; };
template <int Id, class First, class... Rest, int Position>
struct Parameters<Id, void (*)(First, Rest...), Position> {
    enum { done = Variable<Id, First, Position>::done && Parameters<Id, void (*)(Rest...), Position + 1>::done };
};

}
