// The C interface of every model's shared library.
// A function that returns bool returns false on failure, and hdl_failure then says why.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct hdl_model hdl_model;

typedef struct hdl_port {
    const char* name;
    uint32_t width;
    bool is_input;
} hdl_port;

// The top module's ports, ended by one without a name.
const hdl_port* hdl_ports(void);
// "vcd" or "fst", or "" if the model was built without waveforms.
const char* hdl_wave_format(void);

// Returns null if the model cannot be allocated. The seed must be positive.
hdl_model* hdl_new(int32_t seed);
void hdl_delete(hdl_model* model);
// Where a port's value lives: an integer of 1, 2, 4 or 8 bytes, or else 32-bit words.
void* hdl_port_data(hdl_model* model, uint32_t index);

// Turns the skipping of logic at rest on or off. Returns null, or why the model never skips.
const char* hdl_set_skipping(hdl_model* model, bool skips);

// Whether what the design prints is dropped.
void hdl_set_muted(hdl_model* model, bool is_muted);

// Once this has failed, it fails for ever.
bool hdl_eval(hdl_model* model, uint64_t picoseconds);
const char* hdl_failure(const hdl_model* model);

bool hdl_wave_open(hdl_model* model, const char* path);
bool hdl_wave_record(hdl_model* model, uint64_t picoseconds);
bool hdl_wave_close(hdl_model* model);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
