/* An upload is the file uploads/TENANT/NAME in the API's folder, where TENANT is a hash. Its time of
 * modification says when it was last used. */
#include "build-uploads.h"

#include <sys/statvfs.h>

#include "file.h"
#include "format.h"
#include "service-images.h"
#include "storage-quota.h"

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
#define STORE_TIMEOUT (2 * MINUTE)
#define LIMIT_NAME "the key's limit"

typedef struct FolderPath {
    char text[PATH_MAX];
} FolderPath;

typedef struct Total {
    uint64_t bytes, count;
} Total;

/* With a NULL tenant, it is the folder that holds those of all tenants. */
static FolderPath folder_path(const Service *service, const char *tenant) {
    FolderPath path;

    snprintf(path.text, sizeof path.text, "%s/uploads/%s", service->folder,
             tenant ? hash_texts("uploads", tenant).text : "");
    return path;
}

static Total remove_old_and_count(int parent, const char *path) {
    auto_closedir DIR *folder = dir_stream(parent, path);
    Total total = {0};
    struct stat st;

    DIR_EACH (entry, folder) {
        if (fstatat(dirfd(folder), entry->d_name, &st, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        bool is_old = usec_add((usec_t)st.st_mtime * SECOND, BUILD_UPLOAD_KEPT) < now(CLOCK_REALTIME);
        if (is_old && unlinkat(dirfd(folder), entry->d_name, 0) == 0)
            continue;
        total.bytes += (uint64_t)st.st_size;
        total.count++;
    }
    return total;
}

uint64_t build_uploads_measure(const Service *service, const char *tenant) {
    return remove_old_and_count(AT_FDCWD, folder_path(service, tenant).text).bytes;
}

void build_uploads_sweep(const Service *service) {
    auto_closedir DIR *tenants = dir_stream(AT_FDCWD, folder_path(service, NULL).text);

    DIR_EACH (entry, tenants)
        (void)remove_old_and_count(dirfd(tenants), entry->d_name);
}

int build_upload_check_name(const char *name, Error *error) {
    if (name_valid(name) && strspn(name, NAME_CHARACTERS) == strlen(name))
        return 0;
    return refuse(error, "bad_request", "the hash of an upload must be 1 to %d letters and digits",
                  NAME_LENGTH_MAX);
}

static int open_folder(const Request *request, Error *error) {
    FolderPath path = folder_path(request->service, request->caller.tenant);

    int r = dir_make(path.text, 0700);
    if (r >= 0)
        r = dir_open(AT_FDCWD, path.text);
    if (r < 0)
        return error_system(error, r, "cannot open the folder for uploads");
    return r;
}

int build_upload_open(Request *request, const char *name, Error *error) {
    int r = build_upload_check_name(name, error);
    if (r < 0)
        return r;
    auto_close int folder = open_folder(request, error);
    if (folder < 0)
        return folder;
    int file = openat(folder, name, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return error_system(error, errno, "cannot open the upload %s", name);
    (void)futimens(file, NULL);
    return file;
}

/* The upload that is about to be replaced does not count. */
static int count_storage(const Account *account, int folder, const char *name, Storage *ret, Error *error) {
    struct stat st;

    int r = account_count(account, ret, error);
    if (r < 0)
        return r;
    if (fstatat(folder, name, &st, 0) == 0)
        ret->bytes[STORAGE_IMAGES] -= MIN(ret->bytes[STORAGE_IMAGES], (uint64_t)st.st_size);
    return 0;
}

static int refuse_write(int code, Error *error) {
    error_system(error, code, "the host cannot keep the upload");
    return error_reason(error, code, code == -ENOSPC ? "no_space" : "host_error");
}

/* The folder also holds the databases, so an upload must leave KeepFree= on its file system. */
static int write_with_reserve(const Service *service, int file, const uint8_t *data, size_t size) {
    struct statvfs space;

    if (fstatvfs(file, &space) < 0)
        return -errno;
    if (space.f_bavail * space.f_frsize < size + service_setting(service, KEY_KEEP_FREE))
        return -ENOSPC;
    return write_all(file, data, size);
}

static int64_t receive(const Service *service, const Storage *storage, UploadReader read, void *userdata,
                       int file, Error *error) {
    uint64_t limit = service_setting(service, KEY_API_MAX_TRANSFER), size = 0;

    for (;;) {
        const uint8_t *data = NULL;

        ssize_t n = read(userdata, &data, error);
        if (n < 0)
            return n;
        if (n == 0)
            return (int64_t)size;
        size += (uint64_t)n;
        if (size > limit)
            return refuse(error, "too_large", "the upload is larger than this host's limit of %s",
                          format_size(limit).text);
        int r = storage_check(storage, size, LIMIT_NAME, error);
        if (r < 0)
            return r;
        r = write_with_reserve(service, file, data, (size_t)n);
        if (r < 0)
            return refuse_write(r, error);
    }
}

static int link_file(int file, int folder, const char *name) {
    static const char draft[] = ".new";
    char source[32];

    /* A process that was killed may have left the draft. The account's lock keeps all others out. */
    (void)unlinkat(folder, draft, 0);
    snprintf(source, sizeof source, "/proc/self/fd/%d", file);
    if (linkat(AT_FDCWD, source, folder, draft, AT_SYMLINK_FOLLOW) < 0)
        return -errno;
    return posix_result(renameat(folder, draft, folder, name));
}

/* Other uploads and saves may have been stored while this one arrived, so it is counted again. */
static int keep(const Account *account, int folder, const char *name, int file, uint64_t size, Error *error) {
    Storage storage;

    auto_close int lock = account_lock(account, STORE_TIMEOUT, error);
    if (lock < 0)
        return lock;
    int r = count_storage(account, folder, name, &storage, error);
    if (r < 0)
        return r;
    r = storage_check(&storage, size, LIMIT_NAME, error);
    if (r < 0)
        return r;
    bool is_new = faccessat(folder, name, F_OK, 0) < 0;
    if (is_new && remove_old_and_count(folder, ".").count >= BUILD_UPLOADS_MAX)
        return refuse(error, "quota", "you have the limit of %d uploads; each goes %s after its last use",
                      BUILD_UPLOADS_MAX, format_time(BUILD_UPLOAD_KEPT).text);
    r = link_file(file, folder, name);
    if (r < 0)
        return refuse_write(r, error);
    return 0;
}

static int admit(Request *request, const char *name, Error *error) {
    int r = images_check_right(request, error);
    if (r < 0)
        return r;
    r = build_upload_check_name(name, error);
    if (r < 0)
        return r;
    return request_begin_transfer(request, error);
}

int build_upload_store(Request *request, const char *name, UploadReader read, void *userdata, Error *error) {
    Account account = account_of_request(request);
    Storage storage;

    int r = admit(request, name, error);
    if (r < 0)
        return r;
    auto_close int folder = open_folder(request, error);
    if (folder < 0)
        return folder;
    r = count_storage(&account, folder, name, &storage, error);
    if (r < 0)
        return r;
    auto_close int file = openat(folder, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    if (file < 0)
        return refuse_write(-errno, error);

    int64_t size = receive(request->service, &storage, read, userdata, file, error);
    if (size < 0)
        return (int)size;
    /* After a power cut, a part of the file would otherwise pass for the whole. */
    if (fdatasync(file) < 0)
        return refuse_write(-errno, error);
    return keep(&account, folder, name, file, (uint64_t)size, error);
}
