/* Fuzzes the salvage of a guest's ext4 disk. The disk is made here, with the features of a baked one, and an
 * input is a list of changes to it. So inputs are small, and each change lands where the reader looks. */
#include <ext2fs/ext2fs.h>

#include "deletion-list.h"
#include "fuzz.h"
#include "salvage-walk.h"

#define BLOCK KIB
#define DISK_SIZE (192 * BLOCK)
/* The disk is divided into rows of this size. Changes go only to rows that are not all zeroes. */
#define ROW 16
/* The sink fails beyond this size, as a real receiver does at its limit. */
#define FILES_SIZE_MAX (2 * KIB)
#define STREAM_MAX (256 * KIB)
#define FILES_ON_DISK 10
/* A file with this many scattered blocks needs an index of extents, or an indirect block. */
#define SCATTERED_BLOCKS 7
#define LONG_TARGET "a/target/that/is/too/long/to/be/kept/in/the/inode/and/so/has/a/block/of/its/own"

static uint8_t pristine[DISK_SIZE];
static uint32_t rows[DISK_SIZE / ROW];
static size_t row_count;

static ext2_ino_t add_folder(ext2_filsys fs, ext2_ino_t parent, const char *name) {
    ext2_ino_t number = 0;

    REQUIRE(ext2fs_mkdir(fs, parent, 0, name) == 0);
    REQUIRE(ext2fs_lookup(fs, parent, name, (int)strlen(name), NULL, &number) == 0);
    return number;
}

/* The file has one byte in every other block, and holes between them. */
static ext2_ino_t add_file(ext2_filsys fs, ext2_ino_t parent, const char *name, mode_t mode, unsigned blocks,
                           bool has_extents) {
    struct ext2_inode inode = {.i_mode = (uint16_t)mode, .i_links_count = 1};
    ext2_extent_handle_t extents = NULL;
    ext2_file_t file = NULL;
    ext2_ino_t number = 0;

    REQUIRE(ext2fs_new_inode(fs, parent, (int)mode, NULL, &number) == 0);
    ext2fs_inode_alloc_stats2(fs, number, 1, 0);
    REQUIRE(!has_extents || ext2fs_extent_open2(fs, number, &inode, &extents) == 0);
    ext2fs_extent_free(extents);
    REQUIRE(ext2fs_write_new_inode(fs, number, &inode) == 0);
    REQUIRE(ext2fs_link(fs, parent, name, number, EXT2_FT_UNKNOWN) == 0);
    REQUIRE(ext2fs_file_open(fs, number, EXT2_FILE_WRITE, &file) == 0);
    for (unsigned i = 0; i < blocks; i++)
        REQUIRE(ext2fs_file_llseek(file, 2 * BLOCK * i, EXT2_SEEK_SET, NULL) == 0 &&
                ext2fs_file_write(file, name, 1, NULL) == 0);
    REQUIRE(ext2fs_file_close(file) == 0);
    return number;
}

static void fill(ext2_filsys fs) {
    REQUIRE(ext2fs_mkdir(fs, EXT2_ROOT_INO, EXT2_ROOT_INO, NULL) == 0);
    add_folder(fs, EXT2_ROOT_INO, "lost+found");
    ext2_ino_t upper = add_folder(fs, EXT2_ROOT_INO, "upper"), below = add_folder(fs, upper, "below");
    ext2_ino_t small = add_file(fs, EXT2_ROOT_INO, "small", S_IFREG | 0644, 1, true);

    REQUIRE(ext2fs_link(fs, below, "same", small, EXT2_FT_REG_FILE) == 0);
    add_file(fs, upper, "extents", S_IFREG | 0755, SCATTERED_BLOCKS, true);
    add_file(fs, upper, "blocks", S_IFREG | 0600, SCATTERED_BLOCKS, false);
    add_file(fs, below, "empty", S_IFREG | 0644, 0, true);
    add_file(fs, below, "set-uid", S_IFREG | 04755, 1, false);
    add_file(fs, below, "fifo", S_IFIFO | 0644, 0, false);
    REQUIRE(ext2fs_symlink(fs, upper, 0, "short", "extents") == 0);
    REQUIRE(ext2fs_symlink(fs, upper, 0, "long", LONG_TARGET) == 0);
    REQUIRE(ext2fs_symlink(fs, below, 0, "up", "../../small") == 0);
    REQUIRE(ext2fs_expand_dir(fs, below) == 0);
    add_file(fs, EXT2_ROOT_INO, "last", S_IFREG | 0644, 2, true);
}

/* The disk must be the same in every run, so that a saved input keeps its meaning. */
static void make_disk(void) {
    struct ext2_super_block wanted = {
        .s_blocks_count = DISK_SIZE / BLOCK,
        .s_inodes_count = 32,
        .s_rev_level = EXT2_DYNAMIC_REV,
        .s_inode_size = 256,
        .s_log_groups_per_flex = 4,
        .s_feature_compat = EXT2_FEATURE_COMPAT_DIR_INDEX | EXT2_FEATURE_COMPAT_EXT_ATTR,
        .s_feature_incompat =
            EXT2_FEATURE_INCOMPAT_FILETYPE | EXT3_FEATURE_INCOMPAT_EXTENTS | EXT4_FEATURE_INCOMPAT_FLEX_BG,
        .s_feature_ro_compat = EXT2_FEATURE_RO_COMPAT_LARGE_FILE | EXT2_FEATURE_RO_COMPAT_SPARSE_SUPER |
                               EXT4_FEATURE_RO_COMPAT_METADATA_CSUM | EXT4_FEATURE_RO_COMPAT_HUGE_FILE,
    };
    ext2_filsys fs = NULL;

    put_file("disk", (Input){pristine, sizeof pristine});
    REQUIRE(ext2fs_initialize(fuzz_path("disk").text, EXT2_FLAG_64BITS, &wanted, unix_io_manager, &fs) == 0);
    fs->now = fs->super->s_mkfs_time = fs->super->s_lastcheck = 1;
    fs->super->s_checksum_type = EXT2_CRC32C_CHKSUM;
    ext2fs_init_csum_seed(fs);
    REQUIRE(ext2fs_allocate_tables(fs) == 0);
    fill(fs);
    REQUIRE(ext2fs_close_free(&fs) == 0);
    auto_close int fd = openat(fuzz_folder, "disk", O_RDONLY | O_CLOEXEC);
    REQUIRE(read(fd, pristine, sizeof pristine) == sizeof pristine);
}

static int on_stream(const void *data, size_t size, void *stream) {
    return buffer_size(stream) > STREAM_MAX ? -EPIPE : collect(data, size, stream);
}

/* Whatever the disk holds, the stream must be well formed. It may fail only by naming a file that is
 * unreadable or too large, or by passing STREAM_MAX. */
static TreeReport salvage(const uint8_t *disk, const char *top, bool changed_only, bool limited,
                          bool lists_deletions) {
    static TreeWriter writer;
    ON_EXIT(tree_unpacker_free) TreeUnpacker *unpacker = NULL;
    ON_EXIT(deletions_done) DeletionList deletions = {0};
    auto_buffer Buffer stream = {0};
    TreeRules rules = {.size_max = UINT64_MAX, .mode_mask = 0777, .dropped_max = 1};
    Error error = {0};

    writer = (TreeWriter){
        .sink = on_stream, .userdata = &stream, .changed_only = changed_only, .extended = limited};
    SalvageRequest request = {top, FILES_SIZE_MAX, lists_deletions && limited};
    bool whole = salvage_walk(memory_file((Input){disk, DISK_SIZE}), &request, &writer) >= 0;
    if (request.lists_deletions) {
        ssize_t taken = deletions_receive(&deletions, buffer_data(&stream), buffer_size(&stream), &error);
        REQUIRE(taken > 0 && deletions.has_ended);
        buffer_consume(&stream, (size_t)taken);
    }
    REQUIRE(tree_unpacker_new(fuzz_folder, &rules, &unpacker) >= 0);
    int r = tree_unpacker_feed(unpacker, buffer_data(&stream), buffer_size(&stream), &error);
    REQUIRE(r >= 0);
    r = tree_unpacker_finish(unpacker, &error);
    REQUIRE(accepted(r, &error) || r == (whole ? -EIO : -EPIPE) || (limited && r == -EFBIG));
    REQUIRE(!limited || tree_unpacker_report(unpacker)->bytes <= FILES_SIZE_MAX);
    return *tree_unpacker_report(unpacker);
}

void fuzz_set_up(void) {
    static const uint8_t zeroes[ROW];

    make_disk();
    for (uint32_t at = 0; at < DISK_SIZE; at += ROW)
        if (memcmp(pristine + at, zeroes, ROW) != 0)
            rows[row_count++] = at;
    TreeReport report = salvage(pristine, NULL, false, false, false);
    REQUIRE(report.files == FILES_ON_DISK && report.skipped == 1 && report.failed == 0);
}

/* A change is four bytes: two for the row, one for a place in it or the next ones, and the new value. */
void fuzz_one(Input input) {
    static uint8_t disk[DISK_SIZE];
    uint8_t options = take_byte(&input);

    memcpy(disk, pristine, sizeof disk);
    while (input.left >= 4) {
        const uint8_t *change = take_bytes(&input, 4).at;
        disk[(rows[(size_t)(change[0] | change[1] << 8) % row_count] + change[2] % (2 * ROW)) % DISK_SIZE] =
            change[3];
    }
    (void)salvage(disk, options & 1 ? "upper" : NULL, options & 2, options & 4, options & 8);
}
