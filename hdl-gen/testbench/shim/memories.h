// $readmemh and $readmemb, from files that are built into the model. Verilator's own loader would
// only warn of a missing file, and takes no notice of a finish address.
#pragma once

#include <cstring>

namespace {

struct HdlMemoryFile {
    const char* name;
    const char* caller;
    // Without comments, and each followed by a space.
    const char* words;
};

const HdlMemoryFile hdl_memory_files[] = {
// FILES
    {nullptr, nullptr, nullptr}};

// The source whose call comes next, if that matters: see memories.rs.
thread_local const char* hdl_memory_caller = "";

inline bool hdl_loads_for(const char* caller) {
    hdl_memory_caller = caller;
    return false;
}

inline const char* hdl_memory_words(const std::string& name) {
    const char* words = nullptr;
    for (const HdlMemoryFile* file = hdl_memory_files; file->name; ++file) {
        const bool is_callers = !std::strcmp(file->caller, hdl_memory_caller);
        if (name == file->name && (!words || is_callers)) words = file->words;
    }
    return words;
}

inline void hdl_read_memory(bool hex, int bits, QData depth, int lowest, const std::string& name,
                            void* memory, QData start, QData finish) {
    const auto refuse = [&](const char* problem) {
        VL_FATAL_MT("", 0, "", ("the memory file `" + name + "` " + problem).c_str());
    };
    const char* word = hdl_memory_words(name);
    if (!word) return refuse("is missing; list it among the memory files");

    const size_t bytes = bits <= 8 ? 1 : bits <= 16 ? 2 : 4 * VL_WORDS_I(bits);
    const bool has_finish = finish != ~0ULL;
    const int64_t first = std::max<int64_t>(start, lowest), last = finish;
    const int step = has_finish && last < first ? -1 : 1;
    VlReadMem parser{hex, bits, "/dev/null", 0, ~0ULL};
    for (int64_t address = first; *word; word = std::strchr(word, ' ') + 1) {
        std::string digits{word, std::strchr(word, ' ')};
        if (*word == '@') {
            address = std::strtoll(word + 1, nullptr, 16);
            continue;
        }
        if (digits.find_first_not_of(hex ? "0123456789abcdefABCDEFxXzZ?" : "01xXzZ?") != digits.npos) {
            return refuse(("cannot be read at `" + digits + "`").c_str());
        }
        if (has_finish && (last - address) * step < 0) continue;
        if (address < lowest || static_cast<QData>(address - lowest) >= depth) {
            return refuse("has words outside its memory");
        }
        for (char& digit : digits) {
            if (!std::isxdigit(digit)) digit = "0123456789abcdef"[VL_RANDOM_I() & (hex ? 15 : 1)];
        }
        parser.setData(static_cast<char*>(memory) + (address - lowest) * bytes, digits);
        address += step;
    }
}

// An associative array is left to Verilator.
template <typename Array>
void hdl_read_memory(bool hex, int bits, const std::string& name, Array& array, QData start,
                     QData finish) {
    VL_READMEM_N(hex, bits, name, array, start, finish);
}

}  // namespace

#define VL_READMEM_N hdl_read_memory
