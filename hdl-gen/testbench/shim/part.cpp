// Puts one Verilated model behind part.h. It is compiled after prelude.h. The generated model.h
// names its class, HdlTop, and its factory, HDL_MAKE, and lists its ports, HDL_PORTS.

#include "part.h"

#include "model.h"
#include "wave.h"

#include <cstring>

namespace {

template <typename Value>
bool hdl_pass(void* to, const void* from) {
    if (std::memcmp(to, from, sizeof(Value)) == 0) return false;
    std::memcpy(to, from, sizeof(Value));
    return true;
}

class HdlVerilated final : public HdlPart {
    HdlTop top;
    bool has_run = false;

public:
    HdlVerilated(VerilatedContext* context, const char* name) : top{context, name} {}

    void* port(uint32_t index) override {
#define HDL_ADDRESS(member, is_input, is_clock) &top.member,
        void* const addresses[] = {HDL_PORTS(HDL_ADDRESS) nullptr};
        return addresses[index];
    }

    void eval() override { top.eval(); }

    bool follow(void* const* ends) override {
#ifdef HDL_IS_INNER
#define HDL_PASS(member, is_wanted, to, from) \
    if (is_wanted) changed |= hdl_pass<decltype(top.member)>(to, from); \
    end++;
#define HDL_CLOCK(member, is_input, is_clock) HDL_PASS(member, is_clock, &top.member, *end)
#define HDL_INPUT(member, is_input, is_clock) HDL_PASS(member, is_input, &top.member, *end)
#define HDL_OUTPUT(member, is_input, is_clock) HDL_PASS(member, !is_input, *end, &top.member)
#define HDL_CHANGES(each) ({ bool changed = false; auto end = ends; HDL_PORTS(each) changed; })
        // The main model has had the edge already, and its registers show their next values. Here
        // the edge must meet the old ones.
        const bool ticks = has_run && HDL_CHANGES(HDL_CLOCK);
        if (ticks) top.eval();
        const bool reacts = HDL_CHANGES(HDL_INPUT) || !has_run;
        if (reacts) top.eval();
        has_run = true;
        return (ticks || reacts) && HDL_CHANGES(HDL_OUTPUT);
#else
        return false;
#endif
    }

    const char* set_skipping(bool skips) override {
#if defined(HDL_SKIPS)
        top.rootp->__Vhdl.skips = skips;
        return nullptr;
#elif defined(HDL_OBSTACLE)
        return HDL_OBSTACLE;
#else
        return "it was built plain, or for waveforms";
#endif
    }

    void trace(void* wave) override {
#if VM_TRACE
        top.trace(static_cast<HdlWave*>(wave), 99);
#endif
    }
};

}  // namespace

HdlPart* HDL_MAKE(VerilatedContext* context, const char* name) {
    return new HdlVerilated{context, name};
}
