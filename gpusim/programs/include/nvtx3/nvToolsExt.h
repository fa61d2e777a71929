// NVTX marks ranges for a profiler. None is attached to a simulated GPU, so its calls do nothing.
#pragma once
#include <stddef.h>
#include <stdint.h>

#define NVTX_VERSION 3
#define NVTX_EVENT_ATTRIB_STRUCT_SIZE ((uint16_t)sizeof(nvtxEventAttributes_t))

enum { NVTX_COLOR_UNKNOWN, NVTX_COLOR_ARGB };
enum { NVTX_MESSAGE_UNKNOWN, NVTX_MESSAGE_TYPE_ASCII, NVTX_MESSAGE_TYPE_UNICODE, NVTX_MESSAGE_TYPE_REGISTERED };
enum { NVTX_PAYLOAD_UNKNOWN, NVTX_PAYLOAD_TYPE_UNSIGNED_INT64, NVTX_PAYLOAD_TYPE_INT64, NVTX_PAYLOAD_TYPE_DOUBLE,
       NVTX_PAYLOAD_TYPE_UNSIGNED_INT32, NVTX_PAYLOAD_TYPE_INT32, NVTX_PAYLOAD_TYPE_FLOAT };

typedef uint64_t nvtxRangeId_t;
typedef struct nvtxDomain* nvtxDomainHandle_t;
typedef struct nvtxString* nvtxStringHandle_t;
typedef struct {
    uint16_t version, size;
    uint32_t category;
    int32_t colorType;
    uint32_t color;
    int32_t payloadType, reserved0;
    union { uint64_t ullValue; int64_t llValue; double dValue; uint32_t uiValue; int32_t iValue; float fValue; } payload;
    int32_t messageType;
    union { const char* ascii; const wchar_t* unicode; nvtxStringHandle_t registered; } message;
} nvtxEventAttributes_t;

#define GPUSIM_IGNORES(Result, name, First) static inline Result name(First first, ...) { (void)first; return (Result)0; }
GPUSIM_IGNORES(int, nvtxMarkA, const char*)
GPUSIM_IGNORES(int, nvtxMarkEx, const nvtxEventAttributes_t*)
GPUSIM_IGNORES(int, nvtxRangePushA, const char*)
GPUSIM_IGNORES(int, nvtxRangePushEx, const nvtxEventAttributes_t*)
GPUSIM_IGNORES(nvtxRangeId_t, nvtxRangeStartA, const char*)
GPUSIM_IGNORES(nvtxRangeId_t, nvtxRangeStartEx, const nvtxEventAttributes_t*)
GPUSIM_IGNORES(int, nvtxRangeEnd, nvtxRangeId_t)
GPUSIM_IGNORES(int, nvtxNameCategoryA, uint32_t)
GPUSIM_IGNORES(int, nvtxNameOsThreadA, uint32_t)
GPUSIM_IGNORES(int, nvtxNameCudaDeviceA, int)
GPUSIM_IGNORES(int, nvtxNameCudaStreamA, const void*)
GPUSIM_IGNORES(int, nvtxNameCudaEventA, const void*)
GPUSIM_IGNORES(nvtxDomainHandle_t, nvtxDomainCreateA, const char*)
GPUSIM_IGNORES(int, nvtxDomainDestroy, nvtxDomainHandle_t)
GPUSIM_IGNORES(int, nvtxDomainMarkEx, nvtxDomainHandle_t)
GPUSIM_IGNORES(int, nvtxDomainRangePushEx, nvtxDomainHandle_t)
GPUSIM_IGNORES(int, nvtxDomainRangePop, nvtxDomainHandle_t)
GPUSIM_IGNORES(nvtxRangeId_t, nvtxDomainRangeStartEx, nvtxDomainHandle_t)
GPUSIM_IGNORES(int, nvtxDomainRangeEnd, nvtxDomainHandle_t)
GPUSIM_IGNORES(nvtxStringHandle_t, nvtxDomainRegisterStringA, nvtxDomainHandle_t)
static inline int nvtxRangePop(void) { return 0; }

#define nvtxMark nvtxMarkA
#define nvtxRangePush nvtxRangePushA
#define nvtxRangeStart nvtxRangeStartA
#define nvtxNameCategory nvtxNameCategoryA
#define nvtxNameOsThread nvtxNameOsThreadA
#define nvtxNameCudaStream nvtxNameCudaStreamA
#define nvtxDomainCreate nvtxDomainCreateA
