/* A stand-in for the CUDA driver calls that the GPU probe makes. Signatures and error codes follow
 * cuda.h. It insists on the real order of calls, and on 64-bit addresses. */

#ifndef INIT_RESULT
#define INIT_RESULT 0 /* What cuInit returns. */
#endif
#ifndef DEVICES
#define DEVICES device_files() /* How many GPUs there are. */
#endif
#ifndef BUSY_DEVICE
#define BUSY_DEVICE -1 /* A GPU that refuses a context. */
#endif
#ifndef FLIPPED_BITS
#define FLIPPED_BITS 0 /* Damage to the last word of a copy. */
#endif

enum { INVALID_VALUE = 1, NOT_INITIALIZED = 3, DEVICE_UNAVAILABLE = 46, NO_DEVICE = 100,
       INVALID_DEVICE = 101, INVALID_CONTEXT = 201, SYSTEM_NOT_READY = 802 };
#define ADDRESS 0x7f0000000000ULL

int access(const char *, int), mkdir(const char *, unsigned), pause(void);
static int ready, context, *current;
static unsigned long allocated, filled;
static unsigned value;

static int device_files(void) {
  char path[] = "/dev/nvidia0";
  int count = 0;
  for (; path[11] <= '9'; path[11]++) count += !access(path, 0);
  return count;
}

int cuGetErrorName(int code, const char **name) {
  *name = code == NO_DEVICE          ? "CUDA_ERROR_NO_DEVICE"
          : code == SYSTEM_NOT_READY ? "CUDA_ERROR_SYSTEM_NOT_READY"
                                     : 0;
  return *name ? 0 : INVALID_VALUE;
}

int cuInit(unsigned flags) {
  int result = flags ? INVALID_VALUE : INIT_RESULT;
  ready = !result;
  return result;
}

int cuDeviceGetCount(int *count) {
  *count = DEVICES;
  return ready ? 0 : NOT_INITIALIZED;
}

int cuDeviceGet(int *device, int ordinal) {
  *device = ordinal;
  return ordinal < DEVICES ? 0 : INVALID_DEVICE;
}

int cuDevicePrimaryCtxRetain(int **handle, int device) {
  *handle = &context;
  return device == BUSY_DEVICE ? DEVICE_UNAVAILABLE : 0;
}

int cuDevicePrimaryCtxRelease_v2(int device) {
  current = 0;
  allocated = filled = 0;
  return device < DEVICES ? 0 : INVALID_DEVICE;
}

int cuCtxSetCurrent(int *handle) {
  current = handle;
  return handle == &context ? 0 : INVALID_CONTEXT;
}

int cuMemAlloc_v2(unsigned long long *address, unsigned long bytes) {
  *address = ADDRESS;
  allocated = bytes;
  return current ? 0 : INVALID_CONTEXT;
}

int cuMemsetD32_v2(unsigned long long address, unsigned word, unsigned long words) {
  value = word;
  filled = words * 4;
  return address == ADDRESS && filled <= allocated ? 0 : INVALID_VALUE;
}

int cuMemcpyDtoH_v2(unsigned *host, unsigned long long address, unsigned long bytes) {
  if (address != ADDRESS || bytes > filled) return INVALID_VALUE;
  for (unsigned long index = 0; index < bytes / 4; index++) host[index] = value;
  host[bytes / 4 - 1] ^= FLIPPED_BITS;
  return 0;
}
