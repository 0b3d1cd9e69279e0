// Kernels that no choice in xptx has been fitted to. Do not tune on them.
#include "prelude.h"
