// Puts one Verilated model behind shim.h. It is compiled after prelude.h.
// The generated model.h names its class, HdlTop, and lists its ports, HDL_PORTS.

#include "shim.h"

#include "model.h"

#if VM_TRACE_FST
#include "verilated_fst_c.h"
using HdlWave = VerilatedFstC;
#elif VM_TRACE_VCD
#include "verilated_vcd_c.h"
using HdlWave = VerilatedVcdC;
#endif

// The model is its own context, so that the hooks find it through Verilated::threadContextp.
struct hdl_model final : VerilatedContext {
    std::string printed;
    std::string failure;
    std::unique_ptr<HdlTop> top;
#if VM_TRACE
    std::unique_ptr<HdlWave> wave;
#endif
};

int hdl_printf(const char* format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char* text = nullptr;
    const int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0) return length;
    static_cast<hdl_model*>(Verilated::threadContextp())->printed += text;
    free(text);
    return length;
}

// The runtime relies on this not returning.
void vl_fatal(const char*, int, const char*, const char* message) {
    throw std::runtime_error{message};
}

void vl_finish(const char* file, int line, const char*) {
    hdl_printf("%s:%d: the design called $finish\n", file, line);
    Verilated::threadContextp()->gotError(true);
}

// Runs an action with the model as this thread's context, and lets no exception reach Rust.
template <typename Action>
static bool hdl_guarded(hdl_model* model, Action action) {
    Verilated::threadContextp(model);
    try {
        action();
        return true;
    } catch (const std::exception& error) {
        model->failure = error.what();
        return false;
    }
}

const hdl_port* hdl_ports() {
#define HDL_DESCRIBE(member, name, width, is_input) {name, width, is_input},
    static const hdl_port ports[] = {HDL_PORTS(HDL_DESCRIBE){nullptr, 0, false}};
    return ports;
}

const char* hdl_wave_format() { return VM_TRACE_FST ? "fst" : VM_TRACE_VCD ? "vcd" : ""; }

hdl_model* hdl_new(int32_t seed) {
    // Seeding any context restarts every thread's generator, even in the middle of another model.
    static std::mutex seeding;
    const std::lock_guard<std::mutex> lock{seeding};
    try {
        auto model = std::make_unique<hdl_model>();
        Verilated::threadContextp(model.get());
        model->threads(1);
        model->fatalOnError(false);
        model->traceEverOn(VM_TRACE);
        model->randReset(2);
        model->randSeed(seed);
        model->top = std::make_unique<HdlTop>(model.get(), "");
        return model.release();
    } catch (const std::exception&) {
        return nullptr;
    }
}

void hdl_delete(hdl_model* model) {
    hdl_wave_close(model);
    delete model;
}

void* hdl_port_data(hdl_model* model, uint32_t index) {
#define HDL_ADDRESS(member, name, width, is_input) &model->top->member,
    void* const addresses[] = {HDL_PORTS(HDL_ADDRESS) nullptr};
    return addresses[index];
}

const char* hdl_set_skipping(hdl_model* model, bool skips) {
#if defined(HDL_SKIPS)
    model->top->rootp->__Vhdl.skips = skips;
    return nullptr;
#elif defined(HDL_OBSTACLE)
    return HDL_OBSTACLE;
#else
    return "it was built plain, or for waveforms";
#endif
}

bool hdl_eval(hdl_model* model) {
    if (VL_UNLIKELY(model->gotError())) return false;
    if (VL_UNLIKELY(!hdl_guarded(model, [=] { model->top->eval(); }))) {
        model->gotError(true);
    } else if (VL_UNLIKELY(model->gotError())) {
        model->failure = std::move(model->printed);
    } else if (VL_UNLIKELY(!model->printed.empty())) {
        // What $display wrote. Standard output belongs to the program.
        std::fputs(model->printed.c_str(), stderr);
        model->printed.clear();
    }
    return !model->gotError();
}

const char* hdl_failure(const hdl_model* model) { return model->failure.c_str(); }

bool hdl_wave_open(hdl_model* model, const char* path) {
    return hdl_guarded(model, [=] {
#if VM_TRACE
        model->wave = std::make_unique<HdlWave>();
        model->top->trace(model->wave.get(), 99);
        model->wave->open(path);
        if (model->wave->isOpen()) return;
#endif
        throw std::runtime_error{"the file cannot be opened"};
    });
}

bool hdl_wave_record(hdl_model* model, uint64_t picoseconds) {
    return hdl_guarded(model, [=] {
#if VM_TRACE
        if (model->wave) model->wave->dump(picoseconds);
#endif
    });
}

bool hdl_wave_close(hdl_model* model) {
    return hdl_guarded(model, [=] {
#if VM_TRACE
        // A writer that fails to close is leaked, because its destructor would throw again.
        if (HdlWave* const wave = model->wave.release()) {
            wave->close();
            delete wave;
        }
#endif
    });
}
