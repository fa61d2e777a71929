// A kernel writes an int at an odd address.
#include "sticky.h"

__global__ void faulty(int *buffer) { *(int *)((char *)buffer + 1 + buffer[3]) = 1; }

int main() { show_fault(faulty); }
