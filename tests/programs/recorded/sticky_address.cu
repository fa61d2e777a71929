// A kernel writes far outside any allocation.
#include "sticky.h"

__global__ void faulty(int *buffer) { buffer[1LL << 40] = 1; }

int main() { show_fault(faulty); }
