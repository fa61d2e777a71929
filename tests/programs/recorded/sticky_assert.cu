// A kernel's assertion fails.
#include <cassert>

#include "sticky.h"

__global__ void faulty(int *buffer) { assert(buffer[0] == 1); }

int main() { show_fault(faulty); }
