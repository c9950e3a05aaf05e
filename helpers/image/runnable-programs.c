/* The files are untrusted, so this runs in a confined step. The answer only decides whether to warn. */
#include "runnable-programs.h"

#include <elf.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>

#include "arch.h"
#include "tree-usage.h"

#define SEGMENTS_MAX 64

static bool read_exactly(int fd, void *data, size_t size, uint64_t offset) {
    if (offset > INT64_MAX)
        return false;
    return pread(fd, data, size, (off_t)offset) == (ssize_t)size;
}

static bool loader_exists(int fd, const Elf64_Phdr *segment) {
    char path[PATH_MAX] = "";

    if (segment->p_filesz >= sizeof path)
        return false;
    if (!read_exactly(fd, path, segment->p_filesz, segment->p_offset))
        return false;
    return access(path, F_OK) == 0;
}

bool program_can_run(const char *path) {
    Elf64_Phdr segments[SEGMENTS_MAX];
    Elf64_Ehdr header;

    auto_close int fd = open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return false;
    if (!read_exactly(fd, &header, sizeof header, 0))
        return false;
    if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    /* The guest's kernel runs 32-bit programs too. They are rare, so their loader is not checked. */
    if (header.e_machine == ARCH_ELF_MACHINE_32)
        return true;
    if (header.e_machine != ARCH_ELF_MACHINE || header.e_phnum > SEGMENTS_MAX)
        return false;

    if (!read_exactly(fd, segments, header.e_phnum * sizeof *segments, header.e_phoff))
        return false;
    for (size_t i = 0; i < header.e_phnum; i++)
        if (segments[i].p_type == PT_INTERP)
            return loader_exists(fd, &segments[i]);
    /* A library has no loader either, but unlike a static program it has no entry point. */
    return header.e_entry != 0;
}

static int stop_at_program(const char *path, const struct stat *st, int kind, struct FTW *place) {
    bool is_executable = kind == FTW_F && S_ISREG(st->st_mode) && (st->st_mode & 0111);

    return is_executable && program_can_run(path);
}

bool root_has_runnable_program(void) {
    return nftw("/", stop_at_program, TREE_DEPTH_MAX, FTW_PHYS) == 1;
}
