__global__ void relu(float* x) { x[threadIdx.x] = fmaxf(x[threadIdx.x], 0.0f); }
