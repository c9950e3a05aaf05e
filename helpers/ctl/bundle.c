/* Writes and reads an exported snapshot.
 *
 * A bundle is a header and then a sequence of encrypted messages. The first message is a table of contents in
 * JSON. Each later one is a piece of the snapshot's data with its offset, and the last one is empty. */
#include "bundle.h"

#include <endian.h>
#include <sodium.h>

#include "exported-volumes.h"
#include "file.h"
#include "memory-layers.h"

#define MAGIC "sbxsnap\n"
/* These two parameters of Argon2id are part of the format. libsodium's named presets could change. */
#define KEY_PASSES 2
#define KEY_MEMORY (64 * MIB)
#define PIECE_MAX MIB
/* The limit only keeps the sum of the parts' sizes from overflowing. */
#define PART_SIZE_MAX (8192 * GIB)
/* How many bytes the encryption adds to each message. */
#define CIPHER_OVERHEAD crypto_secretstream_xchacha20poly1305_ABYTES
#define TAG_LAST crypto_secretstream_xchacha20poly1305_TAG_FINAL

#define DAMAGED "it has been changed or damaged; copy it again"

/* Every message authenticates the header too. */
typedef struct Header {
    char magic[sizeof MAGIC - 1];
    uint32_t format;
    uint8_t salt[crypto_pwhash_SALTBYTES];
    uint8_t stream[crypto_secretstream_xchacha20poly1305_HEADERBYTES];
} Header;

typedef struct Piece {
    uint64_t offset; /* In the parts, as if they were one file. */
    uint8_t data[PIECE_MAX];
} Piece;

typedef struct Cipher {
    int fd;
    Header header;
    crypto_secretstream_xchacha20poly1305_state state;
    Piece piece;
    uint8_t encrypted[sizeof(Piece) + CIPHER_OVERHEAD];
} Cipher;

static Cipher *cipher_new(int fd) {
    if (sodium_init() < 0)
        return NULL;
    Cipher *cipher = calloc(1, sizeof *cipher);
    if (!cipher)
        return NULL;
    cipher->fd = fd;
    return cipher;
}

/* Derives the key from the secret and the header's salt. */
static int cipher_start(Cipher *cipher, const Buffer *secret, bool writing) {
    uint8_t key[crypto_secretstream_xchacha20poly1305_KEYBYTES];

    int r = crypto_pwhash(key, sizeof key, (const char *)buffer_data(secret), buffer_size(secret),
                          cipher->header.salt, KEY_PASSES, KEY_MEMORY, crypto_pwhash_ALG_ARGON2ID13);
    if (r != 0)
        return -ENOMEM;
    if (writing)
        crypto_secretstream_xchacha20poly1305_init_push(&cipher->state, cipher->header.stream, key);
    else
        crypto_secretstream_xchacha20poly1305_init_pull(&cipher->state, cipher->header.stream, key);
    sodium_memzero(key, sizeof key);
    return 0;
}

static int write_header(Cipher *cipher, const Buffer *secret, uint32_t format) {
    memcpy(cipher->header.magic, MAGIC, sizeof cipher->header.magic);
    cipher->header.format = htole32(format);
    randombytes_buf(cipher->header.salt, sizeof cipher->header.salt);

    int r = cipher_start(cipher, secret, /* writing= */ true);
    if (r < 0)
        return r;
    return write_all(cipher->fd, &cipher->header, sizeof cipher->header);
}

static int write_message(Cipher *cipher, const void *data, size_t size, uint8_t tag) {
    if (size > sizeof(Piece))
        return -E2BIG;
    crypto_secretstream_xchacha20poly1305_push(&cipher->state, cipher->encrypted, NULL, data, size,
                                               (const uint8_t *)&cipher->header, sizeof cipher->header, tag);

    uint32_t length = htole32((uint32_t)size);
    int r = write_all(cipher->fd, &length, sizeof length);
    if (r < 0)
        return r;
    return write_all(cipher->fd, cipher->encrypted, size + CIPHER_OVERHEAD);
}

/* Returns an object with the size of each part and volume, by the name of its file. */
static int measure_parts(const BundleSource *source, json_t **ret) {
    const json_t *attachments = json_object_get(json_object_get(source->info, "machine"), MACHINE_VOLUMES);
    auto_json json_t *sizes = json_object();
    struct stat st;

    for (size_t i = 0; i < PART_COUNT; i++) {
        Formatted name = export_file_name(i);
        if (fstatat(source->snapshot, name.text, &st, 0) < 0)
            return -errno;
        if (json_object_set_new(sizes, name.text, json_integer(st.st_size)) < 0)
            return -ENOMEM;
    }
    for (size_t i = 0; i < source->volumes.count; i++) {
        json_t *size = json_object_get(json_array_get(attachments, i), "size_bytes");
        if (json_object_set(sizes, volume_drive_name(i).text, size) < 0)
            return -EBADMSG;
    }
    *ret = TAKE(sizes);
    return 0;
}

static int write_contents(Cipher *cipher, const json_t *info, json_t *sizes) {
    bool once = json_get_number(info, "uses_max", 0) == 1;

    auto_json json_t *machine = machine_for_export(json_object_get(info, "machine"));
    auto_json json_t *contents =
        json_pack("{s:s*,s:s*,s:O,s:b,s:O}", "name", json_get_text(info, "name", NULL), "sandbox",
                  json_get_text(info, "sandbox", NULL), "machine", machine, "once", once, "sizes", sizes);
    auto_free char *text = json_dumps(contents, JSON_COMPACT);
    if (!text)
        return -ENOMEM;
    return write_message(cipher, text, strlen(text), 0);
}

/* Writes the bytes of a file from `offset` to `end`, which belong at `at` among the parts. */
static int write_range(Cipher *cipher, int fd, uint64_t offset, uint64_t end, uint64_t at) {
    while (offset < end) {
        ssize_t n = pread(fd, cipher->piece.data, MIN(end - offset, PIECE_MAX), (off_t)offset);
        if (n <= 0)
            return -EIO;
        cipher->piece.offset = htole64(at);
        int r = write_message(cipher, &cipher->piece, offsetof(Piece, data) + (size_t)n, 0);
        if (r < 0)
            return r;
        offset += (uint64_t)n;
        at += (uint64_t)n;
    }
    return 0;
}

typedef struct PartWriter {
    Cipher *cipher;
    uint64_t part_start; /* among the parts */
} PartWriter;

/* Holes are left out. */
static int write_extents(int fd, uint64_t start, uint64_t end, uint64_t at, void *userdata) {
    const PartWriter *writer = userdata;

    for (uint64_t offset = start, size = 0; offset < end; offset += size) {
        int r = file_next_extent(fd, &offset, &size);
        if (r <= 0)
            return r;
        uint64_t destination = writer->part_start + at + (offset - start);
        r = write_range(writer->cipher, fd, offset, MIN(offset + size, end), destination);
        if (r < 0)
            return r;
    }
    return 0;
}

/* An export holds one plain image. So it needs no other file, and has nothing of the base that the guest has
 * since overwritten or freed. */
static int write_merged_memory(PartWriter *writer, int snapshot, int base, uint64_t size) {
    auto_ranges MemoryRanges ranges = {0};

    auto_close int changes = openat(snapshot, SNAPSHOT_CHANGES, O_RDONLY | O_CLOEXEC);
    if (changes < 0)
        return -errno;
    int r = memory_changes_read(changes, size, &ranges);
    if (r < 0)
        return r;
    return memory_layers_visit(&(LayeredMemory){base, changes, size, &ranges}, write_extents, writer);
}

static int write_part(PartWriter *writer, const BundleSource *source, const char *name, uint64_t size) {
    auto_close int fd = openat(source->snapshot, name, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    if (str_equal(name, part_names[PART_MEMORY]) && json_get_flag(source->info, "has_changes"))
        return write_merged_memory(writer, source->snapshot, fd, size);
    return write_extents(fd, 0, size, 0, writer);
}

/* Only the snapshot keeps writers away from its read-only volumes, and only while it has uses left. */
static bool still_holds_volumes(int snapshot) {
    auto_json json_t *info = NULL;

    if (snapshot_read(snapshot, &info, &(Error){0}) < 0)
        return false;
    return snapshot_has_uses_left(info);
}

static int write_bundle(Cipher *cipher, const BundleSource *source, const Buffer *secret) {
    auto_json json_t *sizes = NULL;
    PartWriter writer = {cipher};

    int r = write_header(cipher, secret, (uint32_t)snapshot_format(source->snapshot, source->info));
    if (r < 0)
        return r;
    r = measure_parts(source, &sizes);
    if (r < 0)
        return r;
    r = write_contents(cipher, source->info, sizes);
    if (r < 0)
        return r;

    for (size_t i = 0; i < PART_COUNT + source->volumes.count; i++) {
        Formatted name = export_file_name(i);
        uint64_t size = json_get_number(sizes, name.text, 0);

        if (i < PART_COUNT)
            r = write_part(&writer, source, name.text, size);
        else
            r = write_extents(source->volumes.disks[i - PART_COUNT], 0, size, 0, &writer);
        if (r < 0)
            return r;
        writer.part_start += size;
    }
    return 0;
}

int bundle_write(const BundleSource *source, const Buffer *secret, int to, Error *error) {
    auto_free Cipher *cipher = cipher_new(to);
    if (!cipher)
        return error_oom(error);

    int r = write_bundle(cipher, source, secret);
    if (r < 0)
        return error_system(error, r, "cannot write it");
    if (source->volumes.count > 0 && !still_holds_volumes(source->snapshot)) {
        error_set(error, ESTALE, "the snapshot was removed or used up during the export");
        return error_reason(error, ESTALE, "no_snapshot");
    }
    r = write_message(cipher, "", 0, TAG_LAST);
    if (r < 0)
        return error_system(error, r, "cannot write it");
    return 0;
}

static int bad_bundle(Error *error, const char *message) {
    int r = error_set(error, EBADMSG, "%s", message);
    return error_reason(error, r, "bad_snapshot");
}

static int read_exactly(int fd, void *data, size_t size, Error *error) {
    size_t done = 0;

    while (done < size) {
        ssize_t n = read(fd, (char *)data + done, size - done);
        if (n < 0)
            return error_system(error, errno, "cannot read it");
        if (n == 0)
            return bad_bundle(error, "it is cut short; copy it again");
        done += (size_t)n;
    }
    return 0;
}

static int read_header(Cipher *cipher, Error *error) {
    int r = read_exactly(cipher->fd, &cipher->header, sizeof cipher->header, error);
    if (r < 0 && r != -EBADMSG)
        return r;
    /* Check the magic even if the file is too short, because a wrong file is then the better explanation. */
    if (memcmp(cipher->header.magic, MAGIC, sizeof cipher->header.magic) != 0)
        return bad_bundle(error, "it is not a file from sbxctl snapshot export");
    if (r < 0)
        return r;
    uint32_t format = le32toh(cipher->header.format);
    if (format < SNAPSHOT_FORMAT_FIRST || format > SNAPSHOT_FORMAT)
        return bad_bundle(error,
                          "it is from a newer sbx, or has been changed; upgrade this one to import it");
    return 0;
}

/* Decrypts the next message into cipher->piece, and returns its size. `if_invalid` is the error's text. */
static int read_message(Cipher *cipher, const char *if_invalid, uint8_t *ret_tag, Error *error) {
    uint32_t length;

    int r = read_exactly(cipher->fd, &length, sizeof length, error);
    if (r < 0)
        return r;
    uint32_t size = le32toh(length);
    if (size > sizeof(Piece))
        return bad_bundle(error, if_invalid);
    r = read_exactly(cipher->fd, cipher->encrypted, size + CIPHER_OVERHEAD, error);
    if (r < 0)
        return r;

    r = crypto_secretstream_xchacha20poly1305_pull(&cipher->state, (uint8_t *)&cipher->piece, NULL, ret_tag,
                                                   cipher->encrypted, size + CIPHER_OVERHEAD,
                                                   (const uint8_t *)&cipher->header, sizeof cipher->header);
    if (r != 0)
        return bad_bundle(error, if_invalid);
    return (int)size;
}

static int read_contents(Cipher *cipher, json_t **ret, Error *error) {
    uint8_t tag = 0;

    /* This is the first message, so a wrong key shows here. */
    int size = read_message(cipher, "the key is wrong, or the file has been changed", &tag, error);
    if (size < 0)
        return size;
    if (json_parse_object(&cipher->piece, (size_t)size, ret) < 0)
        return bad_bundle(error, DAMAGED);
    return 0;
}

static uint64_t total_size(const json_t *contents) {
    const json_t *sizes = json_object_get(contents, "sizes");
    uint64_t total = 0;

    for (size_t i = 0; i < PART_COUNT + VOLUME_MOUNTS_MAX; i++) {
        uint64_t size = json_get_number(sizes, export_file_name(i).text, 0);
        total += MIN(size, PART_SIZE_MAX);
    }
    return total;
}

/* Whoever made the bundle also knows its key, so an authentic piece can still have a bad offset. */
static int read_pieces(Cipher *cipher, int parts, uint64_t total, Error *error) {
    for (;;) {
        uint8_t tag = 0;

        int message_size = read_message(cipher, DAMAGED, &tag, error);
        if (message_size < 0)
            return message_size;
        if (tag == TAG_LAST)
            return 0;

        if ((size_t)message_size < offsetof(Piece, data))
            return bad_bundle(error, DAMAGED);
        uint64_t offset = le64toh(cipher->piece.offset);
        uint64_t size = (uint64_t)message_size - offsetof(Piece, data);
        if (offset > total || size > total - offset)
            return bad_bundle(error, DAMAGED);

        int r = pwrite_all(parts, cipher->piece.data, size, offset);
        if (r < 0)
            return error_system(error, r, "cannot unpack it; set TMPDIR to a folder with more room");
    }
}

int bundle_read(int from, const Buffer *secret, int parts, json_t **ret_contents, Error *error) {
    auto_json json_t *contents = NULL;
    char extra;

    auto_free Cipher *cipher = cipher_new(from);
    if (!cipher)
        return error_oom(error);
    int r = read_header(cipher, error);
    if (r < 0)
        return r;
    r = cipher_start(cipher, secret, /* writing= */ false);
    if (r < 0)
        return error_oom(error);

    r = read_contents(cipher, &contents, error);
    if (r < 0)
        return r;
    r = read_pieces(cipher, parts, total_size(contents), error);
    if (r < 0)
        return r;
    /* Nothing may follow the last message. */
    if (read(from, &extra, 1) != 0)
        return bad_bundle(error, DAMAGED);

    *ret_contents = TAKE(contents);
    return 0;
}
