// Copyright (c) The fleethealth authors
// GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
//
// The source of multiply.ptx; `make ptx` rebuilds that. One thread computes one element of a square product.

extern "C" __global__ void multiply(const float *left, const float *right, float *product, int size)
{
    int row = blockIdx.y * blockDim.y + threadIdx.y;
    int column = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= size || column >= size)
        return;
    float sum = 0;
    for (int k = 0; k < size; k++)
        sum += left[row * size + k] * right[k * size + column];
    product[row * size + column] = sum;
}
