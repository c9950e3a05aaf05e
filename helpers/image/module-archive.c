/* Writes an image's modules.cpio.
 *
 * The index has a line for each driver that a guest may want: "DRIVER: MODULE MODULE...". It lists the
 * modules in the order in which they must be loaded, and none for a driver that is built in. */
#include "module-archive.h"

#include <archive.h>
#include <archive_entry.h>
#include <libkmod.h>

#include "decompress.h"
#include "file.h"
#include "text.h"

#define MODULES_MAX 256

typedef struct Driver {
    const char *name;
    bool optional;
} Driver;

static const Driver drivers[] = {
    {"virtio_mmio"},
    {"virtio_blk"},
    {"virtio_console"},
    {"virtio_net"},
    {"vmw_vsock_virtio_transport"},
    {"erofs"},
    {"overlay"},
    {"ext4"},
    {"tcp_diag"},
    {"vmgenid", .optional = true},
    {"virtio_balloon", .optional = true},
};

typedef struct Packer {
    struct kmod_ctx *kmod; /* NULL if the kernel has no modules. */
    struct archive *cpio;
    char *index;
    char **packed;  /* The modules that are already in the archive. */
    char **visited; /* The modules that have been seen for the current driver. */
    Error *error;
} Packer;

static void packer_done(Packer *packer) {
    kmod_unref(packer->kmod);
    archive_write_free(packer->cpio);
    strv_clear(&packer->packed);
    strv_clear(&packer->visited);
    free(packer->index);
}

static void release_modules(struct kmod_list **list) {
    kmod_module_unref_list(*list);
}

static void release_module(struct kmod_module **module) {
    kmod_module_unref(*module);
}

static void release_info(struct kmod_list **info) {
    kmod_module_info_free_list(*info);
}

static void release_entry(struct archive_entry **entry) {
    archive_entry_free(*entry);
}

/* Returns 1 if it added the name, and 0 if the set already had it. */
static int set_add(char ***set, const char *name, Error *error) {
    STRV_EACH (known, *set)
        if (str_equal(*known, name))
            return 0;
    if (strv_count(*set) >= MODULES_MAX)
        return error_set(error, E2BIG, "the guest would need more than %d modules", MODULES_MAX);
    if (strv_add(set, name) < 0)
        return error_oom(error);
    return 1;
}

static int index_append(Packer *packer, const char *first, const char *second) {
    char *longer = text_format("%s%s%s", packer->index ?: "", first, second);
    if (!longer)
        return error_oom(packer->error);
    free(packer->index);
    packer->index = longer;
    return 0;
}

static int cpio_error(Packer *packer) {
    return error_system(packer->error, archive_errno(packer->cpio), "cannot write the modules");
}

static int cpio_open(Packer *packer, const char *path) {
    packer->cpio = archive_write_new();
    if (!packer->cpio)
        return error_oom(packer->error);
    if (archive_write_set_format_cpio_newc(packer->cpio) < 0)
        return cpio_error(packer);
    /* A guest's initrd has another archive after this one. The kernel finds that only at a multiple of 4. */
    if (archive_write_set_bytes_in_last_block(packer->cpio, 4) < 0)
        return cpio_error(packer);
    if (archive_write_open_filename(packer->cpio, path) < 0)
        return cpio_error(packer);
    return 0;
}

static int cpio_add(Packer *packer, const char *path, mode_t mode, const void *data, size_t size) {
    ON_EXIT(release_entry) struct archive_entry *entry = archive_entry_new();
    if (!entry)
        return error_oom(packer->error);
    archive_entry_set_pathname(entry, path);
    archive_entry_set_mode(entry, mode);
    archive_entry_set_nlink(entry, 1);
    archive_entry_set_size(entry, (la_int64_t)size);

    if (archive_write_header(packer->cpio, entry) < 0)
        return cpio_error(packer);
    if (size == 0)
        return 0;
    if (archive_write_data(packer->cpio, data, size) != (la_ssize_t)size)
        return cpio_error(packer);
    return 0;
}

/* Adds the module's file to the archive, decompressed, unless it is already there. */
static int pack_module(Packer *packer, const char *name, const char *source) {
    auto_free char *stored = NULL, *plain = NULL;
    size_t stored_size, plain_size;

    int r = set_add(&packer->packed, name, packer->error);
    if (r <= 0)
        return r;
    r = file_read(AT_FDCWD, source, DECOMPRESSED_MAX, &stored, &stored_size);
    if (r < 0)
        return error_system(packer->error, r, "cannot read %s", source);
    r = decompress(stored, stored_size, &plain, &plain_size, packer->error);
    if (r < 0)
        return error_prefix(packer->error, r, "%s", source);

    auto_free char *path = text_format("modules/%s.ko", name);
    if (!path)
        return error_oom(packer->error);
    return cpio_add(packer, path, S_IFREG | 0644, plain, plain_size);
}

/* A module with a "cpu:" alias is a faster version of a generic one. It refuses to load on a CPU that lacks
 * the instructions. */
static bool needs_cpu_feature(const struct kmod_module *module) {
    ON_EXIT(release_info) struct kmod_list *info = NULL;
    struct kmod_list *item;

    (void)kmod_module_get_info(module, &info);
    kmod_list_foreach(item, info) {
        if (!str_equal(kmod_module_info_get_key(item), "alias"))
            continue;
        if (text_after(kmod_module_info_get_value(item), "cpu:"))
            return true;
    }
    return false;
}

static int add_module(Packer *packer, struct kmod_module *module);

/* `soft` says that the list holds soft dependencies, which a module can load without. */
static int add_modules(Packer *packer, struct kmod_list *list, bool soft) {
    struct kmod_list *item;

    kmod_list_foreach(item, list) {
        ON_EXIT(release_module) struct kmod_module *module = kmod_module_get_module(item);

        /* A module without a file is built into the kernel. */
        if (!kmod_module_get_path(module))
            continue;
        if (soft && needs_cpu_feature(module))
            continue;
        int r = add_module(packer, module);
        if (r < 0)
            return r;
    }
    return 0;
}

/* Adds the module's dependencies, and then the module, to the index and to the archive. */
static int add_module(Packer *packer, struct kmod_module *module) {
    ON_EXIT(release_modules) struct kmod_list *hard = NULL, *soft_before = NULL, *soft_after = NULL;
    const char *name = kmod_module_get_name(module);

    int r = set_add(&packer->visited, name, packer->error);
    if (r <= 0)
        return r;
    hard = kmod_module_get_dependencies(module);
    r = kmod_module_get_softdeps(module, &soft_before, &soft_after);
    if (r < 0)
        return error_system(packer->error, r, "cannot resolve the module %s", name);

    r = add_modules(packer, soft_before, /* soft= */ true);
    if (r < 0)
        return r;
    r = add_modules(packer, hard, /* soft= */ false);
    if (r < 0)
        return r;
    r = index_append(packer, " ", name);
    if (r < 0)
        return r;
    return pack_module(packer, name, kmod_module_get_path(module));
}

static int add_driver(Packer *packer, const Driver *driver) {
    ON_EXIT(release_modules) struct kmod_list *modules = NULL;
    int r;

    if (packer->kmod) {
        r = kmod_module_new_from_lookup(packer->kmod, driver->name, &modules);
        bool missing = r < 0 || !modules;
        if (missing && driver->optional)
            return 0;
        if (missing)
            return error_set(packer->error, ENOENT, "it has no %s, which guests need; choose another kernel",
                             driver->name);
    }

    strv_clear(&packer->visited);
    r = index_append(packer, driver->name, ":");
    if (r < 0)
        return r;
    r = add_modules(packer, modules, /* soft= */ false);
    if (r < 0)
        return r;
    return index_append(packer, "\n", "");
}

int module_archive_write(const char *folder, const char *path, Error *error) {
    ON_EXIT(packer_done) Packer packer = {.error = error};

    if (folder) {
        /* The list of configuration files is empty, because the host's modprobe.d does not apply to a guest.
         */
        packer.kmod = kmod_new(folder, (const char *[]){NULL});
        if (!packer.kmod)
            return error_oom(error);
    }
    int r = cpio_open(&packer, path);
    if (r < 0)
        return r;
    r = cpio_add(&packer, "modules", S_IFDIR | 0755, NULL, 0);
    if (r < 0)
        return r;

    for (size_t i = 0; i < COUNT_OF(drivers); i++) {
        r = add_driver(&packer, &drivers[i]);
        if (r < 0)
            return r;
    }

    r = cpio_add(&packer, "modules/index", S_IFREG | 0644, packer.index, strlen(packer.index));
    if (r < 0)
        return r;
    if (archive_write_close(packer.cpio) < 0)
        return cpio_error(&packer);
    return 0;
}
