// The parts of cuda.h, cublasLt.h and nccl.h that programs call, so that tfcc builds without
// them. A test holds these against the real headers. The symbols are pinned to versions that every
// driver from CUDA 11.8 on has: a name without its _v2 would be an older, different function.
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifndef __cuda_cuda_h__
typedef int CUresult, CUdevice, CUdevice_attribute, CUfunction_attribute, CUstreamCaptureMode;
typedef unsigned long long CUdeviceptr;
typedef struct CUctx_st *CUcontext;
typedef struct CUmod_st *CUmodule;
typedef struct CUfunc_st *CUfunction;
typedef struct CUstream_st *CUstream;
typedef struct CUevent_st *CUevent;
typedef struct CUgraph_st *CUgraph;
typedef struct CUgraphExec_st *CUgraphExec;
typedef struct {
  int id;
  union {
    _Alignas(8) char bytes[64];
    int programmaticStreamSerializationAllowed;
  } value;
} CUlaunchAttribute;
typedef struct {
  unsigned gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ, sharedMemBytes;
  CUstream hStream;
  CUlaunchAttribute *attrs;
  unsigned numAttrs;
} CUlaunchConfig;
#endif

#ifndef CUBLAS_API_H_
typedef int cublasStatus_t, cublasComputeType_t, cudaDataType_t, cublasLtMatmulDescAttributes_t,
    cublasLtMatrixLayoutAttribute_t, cublasLtMatmulPreferenceAttributes_t;
typedef struct cublasLtContext *cublasLtHandle_t;
typedef struct BlasOperation *cublasLtMatmulDesc_t;
typedef struct BlasLayout *cublasLtMatrixLayout_t;
typedef struct BlasPreference *cublasLtMatmulPreference_t;
typedef struct {
  uint64_t data[8];
} cublasLtMatmulAlgo_t;
typedef struct {
  cublasLtMatmulAlgo_t algo;
  uint64_t unread[4];
} cublasLtMatmulHeuristicResult_t;
#endif

#ifndef NCCL_H_
typedef int ncclResult_t, ncclDataType_t, ncclRedOp_t;
typedef struct ncclComm *ncclComm_t;
typedef struct {
  char internal[128];
} ncclUniqueId;
#endif

// X(name, value)
#define CUDA_CONSTANTS(X)                                                                          \
  X(CUDA_ERROR_OUT_OF_MEMORY, 2)                                                                   \
  X(CUDA_ERROR_NOT_INITIALIZED, 3)                                                                 \
  X(CUDA_ERROR_STUB_LIBRARY, 34)                                                                   \
  X(CUDA_ERROR_DEVICE_UNAVAILABLE, 46)                                                             \
  X(CUDA_ERROR_NO_DEVICE, 100)                                                                     \
  X(CUDA_ERROR_NOT_READY, 600)                                                                     \
  X(CUDA_ERROR_SYSTEM_NOT_READY, 802)                                                              \
  X(CUDA_ERROR_SYSTEM_DRIVER_MISMATCH, 803)                                                        \
  X(CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE, 804)                                                \
  X(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)                                                  \
  X(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, 36)                                                     \
  X(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, 37)                                               \
  X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)                                              \
  X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)                                              \
  X(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97)                                     \
  X(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8)                                            \
  X(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, 6)                                      \
  X(CU_STREAM_NON_BLOCKING, 1)                                                                     \
  X(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, 1)                                                        \
  X(CU_EVENT_DISABLE_TIMING, 2)                                                                    \
  X(CUBLAS_STATUS_ALLOC_FAILED, 3)                                                                 \
  X(CUBLAS_OP_N, 0)                                                                                \
  X(CUBLAS_OP_T, 1)                                                                                \
  X(CUBLAS_COMPUTE_32F, 68)                                                                        \
  X(CUBLAS_COMPUTE_64F, 70)                                                                        \
  X(CUBLAS_COMPUTE_32F_FAST_TF32, 77)                                                              \
  X(CUDA_R_32F, 0)                                                                                 \
  X(CUDA_R_64F, 1)                                                                                 \
  X(CUBLASLT_MATMUL_DESC_TRANSA, 3)                                                                \
  X(CUBLASLT_MATMUL_DESC_TRANSB, 4)                                                                \
  X(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 5)                                                         \
  X(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, 6)                                                \
  X(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, 1)                                                   \
  X(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, 5)                                                 \
  X(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, 8)                                                 \
  X(ncclFloat32, 7)                                                                                \
  X(ncclFloat64, 8)                                                                                \
  X(ncclSum, 0)

#ifndef __cuda_cuda_h__
enum {
#define X(name, value) name = (value),
  CUDA_CONSTANTS(X)
#undef X
};
#endif

// X(result, member, symbol, parameters). Every result is 0 for success.
#define DRIVER_FUNCTIONS(X)                                                                        \
  X(CUresult, init, cuInit, (unsigned))                                                            \
  X(CUresult, get_version, cuDriverGetVersion, (int *))                                            \
  X(CUresult, error_string, cuGetErrorString, (CUresult, const char **))                           \
  X(CUresult, count_devices, cuDeviceGetCount, (int *))                                            \
  X(CUresult, get_device, cuDeviceGet, (CUdevice *, int))                                          \
  X(CUresult, get_name, cuDeviceGetName, (char *, int, CUdevice))                                  \
  X(CUresult, get_attribute, cuDeviceGetAttribute, (int *, CUdevice_attribute, CUdevice))          \
  X(CUresult, total_memory, cuDeviceTotalMem_v2, (size_t *, CUdevice))                             \
  X(CUresult, retain_context, cuDevicePrimaryCtxRetain, (CUcontext *, CUdevice))                   \
  X(CUresult, release_context, cuDevicePrimaryCtxRelease_v2, (CUdevice))                           \
  X(CUresult, push_context, cuCtxPushCurrent_v2, (CUcontext))                                      \
  X(CUresult, pop_context, cuCtxPopCurrent_v2, (CUcontext *))                                      \
  X(CUresult, load_module, cuModuleLoadData, (CUmodule *, const void *))                           \
  X(CUresult, unload_module, cuModuleUnload, (CUmodule))                                           \
  X(CUresult, get_function, cuModuleGetFunction, (CUfunction *, CUmodule, const char *))           \
  X(CUresult, set_function, cuFuncSetAttribute, (CUfunction, CUfunction_attribute, int))           \
  X(CUresult, free_memory, cuMemGetInfo_v2, (size_t *, size_t *))                                  \
  X(CUresult, allocate, cuMemAlloc_v2, (CUdeviceptr *, size_t))                                    \
  X(CUresult, deallocate, cuMemFree_v2, (CUdeviceptr))                                             \
  X(CUresult, allocate_pinned, cuMemAllocHost_v2, (void **, size_t))                               \
  X(CUresult, deallocate_pinned, cuMemFreeHost, (void *))                                          \
  X(CUresult, upload, cuMemcpyHtoDAsync_v2, (CUdeviceptr, const void *, size_t, CUstream))         \
  X(CUresult, download, cuMemcpyDtoHAsync_v2, (void *, CUdeviceptr, size_t, CUstream))             \
  X(CUresult, copy, cuMemcpyDtoDAsync_v2, (CUdeviceptr, CUdeviceptr, size_t, CUstream))            \
  X(CUresult, fill, cuMemsetD8Async, (CUdeviceptr, unsigned char, size_t, CUstream))               \
  X(CUresult, create_stream, cuStreamCreate, (CUstream *, unsigned))                               \
  X(CUresult, destroy_stream, cuStreamDestroy_v2, (CUstream))                                      \
  X(CUresult, finish_stream, cuStreamSynchronize, (CUstream))                                      \
  X(CUresult, follow_event, cuStreamWaitEvent, (CUstream, CUevent, unsigned))                      \
  X(CUresult, begin_capture, cuStreamBeginCapture_v2, (CUstream, CUstreamCaptureMode))             \
  X(CUresult, end_capture, cuStreamEndCapture, (CUstream, CUgraph *))                              \
  X(CUresult, instantiate, cuGraphInstantiateWithFlags,                                            \
    (CUgraphExec *, CUgraph, unsigned long long))                                                  \
  X(CUresult, upload_graph, cuGraphUpload, (CUgraphExec, CUstream))                                \
  X(CUresult, launch_graph, cuGraphLaunch, (CUgraphExec, CUstream))                                \
  X(CUresult, destroy_graph, cuGraphDestroy, (CUgraph))                                            \
  X(CUresult, destroy_instance, cuGraphExecDestroy, (CUgraphExec))                                 \
  X(CUresult, create_event, cuEventCreate, (CUevent *, unsigned))                                  \
  X(CUresult, destroy_event, cuEventDestroy_v2, (CUevent))                                         \
  X(CUresult, record_event, cuEventRecord, (CUevent, CUstream))                                    \
  X(CUresult, query_event, cuEventQuery, (CUevent))                                                \
  X(CUresult, finish_event, cuEventSynchronize, (CUevent))                                         \
  X(CUresult, elapsed_milliseconds, cuEventElapsedTime, (float *, CUevent, CUevent))               \
  X(CUresult, launch, cuLaunchKernelEx, (const CUlaunchConfig *, CUfunction, void **, void **))

// libcublas links these, so they are found through it.
#define CUBLAS_FUNCTIONS(X)                                                                        \
  X(size_t, get_version, cublasLtGetVersion, (void))                                               \
  X(cublasStatus_t, create, cublasLtCreate, (cublasLtHandle_t *))                                  \
  X(cublasStatus_t, destroy, cublasLtDestroy, (cublasLtHandle_t))                                  \
  X(cublasStatus_t, create_operation, cublasLtMatmulDescCreate,                                    \
    (cublasLtMatmulDesc_t *, cublasComputeType_t, cudaDataType_t))                                 \
  X(cublasStatus_t, set_operation, cublasLtMatmulDescSetAttribute,                                 \
    (cublasLtMatmulDesc_t, cublasLtMatmulDescAttributes_t, const void *, size_t))                  \
  X(cublasStatus_t, destroy_operation, cublasLtMatmulDescDestroy, (cublasLtMatmulDesc_t))          \
  X(cublasStatus_t, create_layout, cublasLtMatrixLayoutCreate,                                     \
    (cublasLtMatrixLayout_t *, cudaDataType_t, uint64_t, uint64_t, int64_t))                       \
  X(cublasStatus_t, set_layout, cublasLtMatrixLayoutSetAttribute,                                  \
    (cublasLtMatrixLayout_t, cublasLtMatrixLayoutAttribute_t, const void *, size_t))               \
  X(cublasStatus_t, destroy_layout, cublasLtMatrixLayoutDestroy, (cublasLtMatrixLayout_t))         \
  X(cublasStatus_t, create_preference, cublasLtMatmulPreferenceCreate,                             \
    (cublasLtMatmulPreference_t *))                                                                \
  X(cublasStatus_t, set_preference, cublasLtMatmulPreferenceSetAttribute,                          \
    (cublasLtMatmulPreference_t, cublasLtMatmulPreferenceAttributes_t, const void *, size_t))      \
  X(cublasStatus_t, destroy_preference, cublasLtMatmulPreferenceDestroy,                           \
    (cublasLtMatmulPreference_t))                                                                  \
  X(cublasStatus_t, suggest, cublasLtMatmulAlgoGetHeuristic,                                       \
    (cublasLtHandle_t, cublasLtMatmulDesc_t, cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,       \
     cublasLtMatrixLayout_t, cublasLtMatrixLayout_t, cublasLtMatmulPreference_t, int,              \
     cublasLtMatmulHeuristicResult_t *, int *))                                                    \
  X(cublasStatus_t, multiply, cublasLtMatmul,                                                      \
    (cublasLtHandle_t, cublasLtMatmulDesc_t, const void *, const void *, cublasLtMatrixLayout_t,   \
     const void *, cublasLtMatrixLayout_t, const void *, const void *, cublasLtMatrixLayout_t,     \
     void *, cublasLtMatrixLayout_t, const cublasLtMatmulAlgo_t *, void *, size_t, CUstream))

#define NCCL_FUNCTIONS(X)                                                                          \
  X(const char *, error_string, ncclGetErrorString, (ncclResult_t))                                \
  X(ncclResult_t, get_id, ncclGetUniqueId, (ncclUniqueId *))                                       \
  X(ncclResult_t, join, ncclCommInitRank, (ncclComm_t *, int, ncclUniqueId, int))                  \
  X(ncclResult_t, join_all, ncclCommInitAll, (ncclComm_t *, int, const int *))                     \
  X(ncclResult_t, abandon, ncclCommAbort, (ncclComm_t))                                            \
  X(ncclResult_t, get_failure, ncclCommGetAsyncError, (ncclComm_t, ncclResult_t *))                \
  X(ncclResult_t, begin_group, ncclGroupStart, (void))                                             \
  X(ncclResult_t, end_group, ncclGroupEnd, (void))                                                 \
  X(ncclResult_t, all_reduce, ncclAllReduce,                                                       \
    (const void *, void *, size_t, ncclDataType_t, ncclRedOp_t, ncclComm_t, CUstream))
