// A libcuda.so.1 that runs the burn-in's own kernel source on the CPU. It is compiled against the real cuda.h, so
// its signatures are the driver's. FAULT in the environment plants one fault.
#include <cuda.h>

#include <cmath>
#include <cstdlib>
#include <cstring>
#include <string>

static struct { unsigned x, y; } blockIdx, blockDim, threadIdx;
#undef __global__
#define __global__
#include "multiply.cu"

static bool planted(const char *fault) { return std::string(getenv("FAULT") ? getenv("FAULT") : "") == fault; }

CUresult cuInit(unsigned) { return planted("no device") ? CUDA_ERROR_NO_DEVICE : planted("mismatch") ? CUDA_ERROR_SYSTEM_DRIVER_MISMATCH : CUDA_SUCCESS; }
CUresult cuGetErrorName(CUresult, const char **name) { *name = "CUDA_ERROR"; return CUDA_SUCCESS; }
CUresult cuDeviceGetCount(int *count) { *count = 2; return CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice *device, int index) { *device = index; return CUDA_SUCCESS; }
CUresult cuDeviceGetName(char *name, int size, CUdevice) { strncpy(name, "CPU", size); return CUDA_SUCCESS; }
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) { *context = (CUcontext)(size_t)(device + 1); return CUDA_SUCCESS; }

static size_t current;
CUresult cuCtxSetCurrent(CUcontext context) { current = (size_t)context; return CUDA_SUCCESS; }
CUresult cuCtxSynchronize() { return planted("launch error") ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_SUCCESS; }

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    *module = (CUmodule)strdup((const char *)image);
    return planted("no compiler") ? CUDA_ERROR_JIT_COMPILER_NOT_FOUND : CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *, CUmodule module, const char *name)
{
    return strstr((char *)module, (".entry " + std::string(name) + "(").c_str()) ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuMemAlloc(CUdeviceptr *pointer, size_t size)
{
    *pointer = (CUdeviceptr)malloc(size);
    return planted("no memory") ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
}

CUresult cuMemsetD32(CUdeviceptr pointer, unsigned value, size_t count)
{
    while (count--)
        ((unsigned *)pointer)[count] = value;
    return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t size) { memcpy((void *)to, from, size); return CUDA_SUCCESS; }
CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t size) { memcpy(to, (void *)from, size); return CUDA_SUCCESS; }

CUresult cuLaunchKernel(CUfunction, unsigned grid_x, unsigned grid_y, unsigned, unsigned block_x, unsigned block_y,
                        unsigned, unsigned, CUstream, void **parameters, void **)
{
    // Faults strike the second GPU in its second round, after a right answer.
    static int launches;
    bool strikes = current == 2 && ++launches == 2;
    float **matrix[3] = {(float **)parameters[0], (float **)parameters[1], (float **)parameters[2]};
    if (strikes && planted("idle kernel"))
        return CUDA_SUCCESS;
    blockDim = {block_x, block_y};
    for (blockIdx.y = 0; blockIdx.y < grid_y; blockIdx.y++)
        for (blockIdx.x = 0; blockIdx.x < grid_x; blockIdx.x++)
            for (threadIdx.y = 0; threadIdx.y < block_y; threadIdx.y++)
                for (threadIdx.x = 0; threadIdx.x < block_x; threadIdx.x++)
                    multiply(*matrix[0], *matrix[1], *matrix[2], *(int *)parameters[3]);
    float *victim = *matrix[2] + 777;
    if (strikes && planted("lowest bit"))
        *(unsigned *)victim ^= 1;
    if (strikes && planted("off by one"))
        *victim += 1;
    if (strikes && planted("nan"))
        *victim = NAN;
    return CUDA_SUCCESS;
}
