#include "client-paths.h"

#include "file-records.h"

/* A page ends early once its records have this many bytes. */
#define PAGE_BYTES_MAX (2 * MIB)
/* A move or a removal may have to go through a whole tree. */
#define TREE_WORK_TIMEOUT HOUR

Question file_question(const char *name, const FileTarget *target) {
    Question question = {.name = name, .feature = LINK_FEATURE_FILES, .user = target->user};

    fields_add(&question.arguments, "path", target->path);
    fields_add(&question.arguments, "owner", target->owner);
    fields_add(&question.arguments, "home", target->home);
    return question;
}

static const char *reason_for_errno(int code) {
    static const struct {
        int code;
        const char *reason;
    } reasons[] = {
        {E2BIG, "too_large"},      {EACCES, "permission_denied"},   {EBUSY, "file_busy"},
        {EDQUOT, "disk_full"},     {EEXIST, "file_exists"},         {EFBIG, "too_large"},
        {EINVAL, "bad_path"},      {EISDIR, "is_a_folder"},         {ELOOP, "link_loop"},
        {EMFILE, "too_many_open"}, {ENAMETOOLONG, "name_too_long"}, {ENOENT, "no_file"},
        {ENOSPC, "disk_full"},     {ENOTDIR, "not_a_folder"},       {ENOTEMPTY, "folder_not_empty"},
        {ENXIO, "special_file"},   {EPERM, "permission_denied"},    {EROFS, "read_only"},
        {ESTALE, "file_changed"},  {ETXTBSY, "file_busy"},
    };

    for (size_t i = 0; i < COUNT_OF(reasons); i++)
        if (reasons[i].code == code)
            return reasons[i].reason;
    return "query_failed";
}

int file_explain(const Connection *connection, int result, Error *error) {
    if (result != -EIO || connection->guest_errno == 0)
        return result;
    error->reason[0] = '\0';
    return error_reason(error, result, reason_for_errno(connection->guest_errno));
}

int file_entry_parse(const Frame *record, json_t **ret, Error *error) {
    json_t *entry = file_entry_from_record(record);
    if (!entry)
        return client_query_malformed(error);
    *ret = entry;
    return 0;
}

int file_ask_for_entry(Connection *connection, Question *question, json_t **ret, Error *error) {
    ON_EXIT(fields_done) Fields answer = {0};

    int r = client_query(connection, question, &answer, error);
    if (r < 0)
        return file_explain(connection, r, error);
    Frame record = fields_as_frame(&answer);
    return file_entry_parse(&record, ret, error);
}

int client_stat(Connection *connection, const FileTarget *target, json_t **ret, Error *error) {
    Question question = file_question("stat", target);

    return file_ask_for_entry(connection, &question, ret, error);
}

/* A cursor is the relative path of a page's last entry, in base64. */
static int add_cursor(Fields *arguments, const char *cursor, Error *error) {
    auto_json json_t *encoded = json_pack("{s:s}", "base64", cursor);
    auto_free char *relative = NULL;

    if (json_to_bytes(encoded, &relative) < 0) {
        error_set(error, EINVAL, "the cursor is not one that a listing gave");
        return error_reason(error, EINVAL, "bad_request");
    }
    fields_add(arguments, "after", relative);
    return 0;
}

static int add_to_page(json_t *page, const Frame *record, Error *error) {
    const char *relative = frame_field(record, "relative", NULL);
    json_t *entry = NULL;

    if (!relative)
        return client_query_malformed(error);
    int r = file_entry_parse(record, &entry, error);
    if (r < 0)
        return r;
    if (json_array_append_new(json_object_get(page, "data"), entry) < 0)
        return error_oom(error);
    if (json_object_set_new(page, "cursor", json_base64(relative, strlen(relative))) < 0)
        return error_oom(error);
    return 0;
}

/* The guest is asked for one entry more than the page has, which shows whether there is another page. */
static int read_page(GuestQuery *query, unsigned limit, json_t *page, Error *error) {
    size_t bytes = 0;

    for (unsigned count = 0;; count++) {
        Frame record;

        int r = client_query_next(query, &record, error);
        if (r < 0)
            return r;
        if (r == 0) {
            json_object_del(page, "cursor");
            return 0;
        }
        if (count == limit || bytes > PAGE_BYTES_MAX)
            break;
        bytes += record.size;
        r = add_to_page(page, &record, error);
        if (r < 0)
            return r;
    }
    json_object_set_new(page, "has_more", json_true());
    return client_query_pass_over(query, LIST_PAGE_MAX, error);
}

int client_list_files(Connection *connection, const FileTarget *target, const ListOptions *options,
                      json_t **ret, Error *error) {
    auto_json json_t *page = json_pack("{s:s,s:[],s:b}", "object", "list", "data", "has_more", false);
    unsigned limit = MIN(options->limit, LIST_PAGE_MAX);
    auto_query GuestQuery query = {0};

    if (!page)
        return error_oom(error);
    Question question = file_question("list", target);
    fields_add_number(&question.arguments, "depth", options->depth);
    fields_add_number(&question.arguments, "limit", limit + 1);
    int r = options->cursor ? add_cursor(&question.arguments, options->cursor, error) : 0;
    if (r < 0) {
        fields_done(&question.arguments);
        return r;
    }

    r = client_query_begin(connection, &question, &query, error);
    if (r < 0)
        return r;
    r = read_page(&query, limit, page, error);
    if (r < 0)
        return file_explain(connection, r, error);
    *ret = TAKE(page);
    return 0;
}

int client_make_dir(Connection *connection, const FileTarget *target, mode_t mode, bool exclusive,
                    json_t **ret, Error *error) {
    Question question = file_question("make_dir", target);

    if (mode != FILE_MODE_DEFAULT)
        fields_add_number(&question.arguments, "mode", mode);
    fields_add_number(&question.arguments, "exclusive", exclusive);
    return file_ask_for_entry(connection, &question, ret, error);
}

int client_move(Connection *connection, const FileTarget *from, const char *to, bool exclusive, json_t **ret,
                Error *error) {
    Question question = file_question("move", from);

    question.timeout = TREE_WORK_TIMEOUT;
    fields_add(&question.arguments, "to", to);
    fields_add_number(&question.arguments, "exclusive", exclusive);
    return file_ask_for_entry(connection, &question, ret, error);
}

int client_remove(Connection *connection, const FileTarget *target, const RemoveOptions *options,
                  json_t **ret, Error *error) {
    Question question = file_question("remove", target);
    ON_EXIT(fields_done) Fields answer = {0};

    question.timeout = TREE_WORK_TIMEOUT;
    fields_add_number(&question.arguments, "recursive", options->recursive);
    fields_add_number(&question.arguments, "missing_ok", options->missing_ok);
    int r = client_query(connection, &question, &answer, error);
    if (r < 0)
        return file_explain(connection, r, error);

    Frame record = fields_as_frame(&answer);
    json_t *report = json_pack("{s:b}", "removed", frame_number(&record, "removed", 0) != 0);
    if (!report)
        return error_oom(error);
    *ret = report;
    return 0;
}
