// Memory straight from the operating system. This is the kernel's only use of the system's API.
#pragma once

#ifdef _WIN32
#include <windows.h>
#else
#include <sys/mman.h>
#include <unistd.h>
#endif

#include <cstddef>
#include <cstdint>
#include <new>

namespace tokkit {

constexpr size_t kHugePage = 2 << 20;

// Zeroed pages, which take physical memory only once they are touched.
inline void* map_pages(size_t bytes) {
#ifdef _WIN32
    void* pages = VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
    if (!pages) throw std::bad_alloc();
#else
    void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    if (pages == MAP_FAILED) throw std::bad_alloc();
#endif
    return pages;
}

inline void unmap_pages(void* pages, [[maybe_unused]] size_t bytes) {
#ifdef _WIN32
    VirtualFree(pages, 0, MEM_RELEASE);
#else
    munmap(pages, bytes);
#endif
}

// Page faults and TLB misses cost more than the work done in a large table.
inline void prefer_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] size_t bytes) {
#ifdef __linux__
    if (bytes < kHugePage) return;
    const size_t into_page = reinterpret_cast<std::uintptr_t>(data) % sysconf(_SC_PAGESIZE);
    madvise(static_cast<char*>(data) - into_page, bytes + into_page, MADV_HUGEPAGE);
#endif
}

}  // namespace tokkit
