"""PTX, the one instruction set in the middle: as data, parsed, printed, analysed and fused."""
