// The writer of waveforms, if the model is built for them.
#pragma once

#if VM_TRACE_FST
#include "verilated_fst_c.h"
using HdlWave = VerilatedFstC;
#elif VM_TRACE_VCD
#include "verilated_vcd_c.h"
using HdlWave = VerilatedVcdC;
#endif
