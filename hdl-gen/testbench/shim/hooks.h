// Included first in every translation unit, so that Verilator's runtime neither prints nor ends
// the process. shim.cpp defines the replacements.
#pragma once

#define VL_USER_FATAL
#define VL_USER_FINISH
#define VL_PRINTF hdl_printf

int hdl_printf(const char* format, ...);
