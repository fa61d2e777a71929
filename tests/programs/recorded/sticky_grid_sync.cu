// Grid-wide sync in a launch that is not cooperative.
#include <cooperative_groups.h>
#include "sticky.h"

__global__ void synchronise(int *) { cooperative_groups::this_grid().sync(); }

int main() { show_fault(synchronise); }
