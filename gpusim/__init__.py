from gpusim.diagnostics import *
from gpusim.nvrtc.loading import load
from gpusim.runtime.context import *
