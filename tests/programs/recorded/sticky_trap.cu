// A kernel traps.
#include "sticky.h"

__global__ void faulty(int *) { __trap(); }

int main() { show_fault(faulty); }
