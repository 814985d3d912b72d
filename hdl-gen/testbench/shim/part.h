// What the shim knows of the Verilated models in its library: the main one, and those of the
// modules that were built apart from it. See src/verilator/parts.rs.
#pragma once

#include "shim.h"

class VerilatedContext;

struct HdlPart {
    virtual ~HdlPart() = default;
    virtual void* port(uint32_t index) = 0;
    virtual void eval() = 0;
    // Reacts to the main model, whose ends of this one's ports are at `ends`. Tells whether that
    // changed any of them.
    virtual bool follow(void* const* ends) = 0;
    virtual const char* set_skipping(bool skips) = 0;
    virtual void trace(void* wave) = 0;
};

using HdlMakePart = HdlPart*(VerilatedContext* context, const char* name);

struct HdlInstance {
    HdlMakePart* make;
    const char* name;
    // Where its ends start among the main model's ports.
    uint32_t first_end;
};

// The generated layout.cpp defines these. An entry of zeros ends each list.
extern const hdl_port hdl_outer_ports[];
extern const HdlInstance hdl_inner_instances[];
extern const HdlInstance hdl_main_instance;
extern const uint32_t hdl_main_ports;
