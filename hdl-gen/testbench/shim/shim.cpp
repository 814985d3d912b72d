// Puts a design's Verilated models behind shim.h. It is compiled after prelude.h, once for all designs.

#include "part.h"
#include "wave.h"

#include <vector>

// So many passes between the main model and its parts would mean a combinational loop.
constexpr int HDL_MAX_PASSES = 100;

// The model is its own context, so that the hooks find it through Verilated::threadContextp.
struct hdl_model final : VerilatedContext {
    std::string printed;
    std::string failure;
    bool is_muted = false;
    std::unique_ptr<HdlPart> main;
    std::vector<void*> ports;
    // Each part, and the main model's ends of its ports.
    std::vector<std::pair<std::unique_ptr<HdlPart>, void* const*>> parts;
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

const hdl_port* hdl_ports() { return hdl_outer_ports; }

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
        model->main.reset(hdl_main_instance.make(model.get(), hdl_main_instance.name));
        for (uint32_t index = 0; index < hdl_main_ports; index++) {
            model->ports.push_back(model->main->port(index));
        }
        for (const HdlInstance* it = hdl_inner_instances; it->make; it++) {
            model->parts.emplace_back(it->make(model.get(), it->name), &model->ports[it->first_end]);
        }
        return model.release();
    } catch (const std::exception&) {
        return nullptr;
    }
}

void hdl_delete(hdl_model* model) {
    hdl_wave_close(model);
    delete model;
}

void* hdl_port_data(hdl_model* model, uint32_t index) { return model->ports[index]; }

const char* hdl_set_skipping(hdl_model* model, bool skips) {
    for (auto& [part, ends] : model->parts) part->set_skipping(skips);
    return model->main->set_skipping(skips);
}

void hdl_set_muted(hdl_model* model, bool is_muted) { model->is_muted = is_muted; }

// The main model sees no part's new outputs until every part has had the clock's edge.
static void hdl_settle(hdl_model* model) {
    for (int pass = 0; pass < HDL_MAX_PASSES; pass++) {
        model->main->eval();
        bool has_changed = false;
        for (auto& [part, ends] : model->parts) has_changed |= part->follow(ends);
        if (!has_changed) return;
    }
    throw std::runtime_error{"a combinational loop through an outside module did not converge"};
}

bool hdl_eval(hdl_model* model, uint64_t picoseconds) {
    if (VL_UNLIKELY(model->gotError())) return false;
    model->time(picoseconds);
    if (VL_UNLIKELY(!hdl_guarded(model, [=] { hdl_settle(model); }))) {
        model->gotError(true);
    } else if (VL_UNLIKELY(model->gotError())) {
        model->failure = std::move(model->printed);
    } else if (VL_UNLIKELY(!model->printed.empty())) {
        // What $display wrote. Standard output belongs to the program.
        if (!model->is_muted) std::fputs(model->printed.c_str(), stderr);
        model->printed.clear();
    }
    return !model->gotError();
}

const char* hdl_failure(const hdl_model* model) { return model->failure.c_str(); }

bool hdl_wave_open(hdl_model* model, const char* path) {
    return hdl_guarded(model, [=] {
#if VM_TRACE
        model->wave = std::make_unique<HdlWave>();
        model->main->trace(model->wave.get());
        for (auto& [part, ends] : model->parts) part->trace(model->wave.get());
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
