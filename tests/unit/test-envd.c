/* What the front for E2B parses and words in envd's place: Connect's frames, multipart bodies and entries. */
#include "connect-frames.h"
#include "envd-entries.h"
#include "multipart.h"
#include "test.h"

#define FORM "multipart/form-data; boundary=edge"
#define FILE_HEAD "--edge\r\nContent-Disposition: form-data; name=\"file\"; filename=\"f\"\r\n\r\n"

static void append(Buffer *buffer, const char *text) {
    assert_ok(buffer_append(buffer, text, strlen(text)));
}

/* Connect */

static void test_frames_come_back_however_they_are_cut(void **state) {
    unsigned short seed[3] = {1, 6, 0};

    for (int round = 0; round < 500; round++) {
        auto_json json_t *sent = json_array(), *received = json_array();
        auto_buffer Buffer wire = {0}, in = {0};

        for (size_t count = random_below(seed, 6); count > 0; count--) {
            uint8_t bytes[600];
            size_t size = random_below(seed, sizeof bytes);

            random_bytes(seed, bytes, size);
            json_t *message = json_pack("{s:o}", "stdin", json_base64(bytes, size));
            assert_ok(connect_put_frame(&wire, CONNECT_MESSAGE, message));
            json_array_append_new(sent, message);
        }
        while (buffer_size(&wire) > 0) {
            size_t size = 1 + random_below(seed, MIN(buffer_size(&wire), round % 2 ? 4 : 2000));
            json_t *message;
            Error error = {0};
            int r;

            assert_ok(buffer_append(&in, buffer_data(&wire), size));
            buffer_consume(&wire, size);
            while ((r = connect_take_frame(&in, &message, &error)) > 0)
                json_array_append_new(received, message);
            assert_accepted(r, &error);
        }
        assert_int_equal(buffer_size(&in), 0);
        assert_true(json_equal(sent, received));
    }
}

static void test_the_last_frame_has_its_flag_and_length(void **state) {
    auto_json json_t *empty = json_object();
    auto_buffer Buffer out = {0};

    assert_ok(connect_put_frame(&out, CONNECT_END, empty));
    assert_int_equal(buffer_size(&out), 7);
    assert_memory_equal(buffer_data(&out), "\2\0\0\0\2{}", 7);
    assert_int_equal(connect_put_frame(&out, CONNECT_END, NULL), -ENOMEM);
}

static void test_a_bad_frame_is_refused(void **state) {
    static const struct {
        const char *bytes;
        size_t size;
        const char *reason;
    } rows[] = {
        {BYTES("\1\0\0\0\2{}"), "unimplemented"},    {BYTES("\2\0\0\0\2{}"), "bad_request"},
        {BYTES("{\"process\": {}}"), "bad_request"}, {BYTES("\0\1\0\0\1"), "too_large"},
        {BYTES("\0\377\377\377\377"), "too_large"},  {BYTES("\0\0\0\0\2[]"), "bad_request"},
        {BYTES("\0\0\0\0\1{}"), "bad_request"},      {BYTES("\0\0\0\0\16{\"a\":\"\\u0000\"}"), "bad_request"},
    };

    for (EACH(row, rows)) {
        auto_buffer Buffer in = {0};
        json_t *message = NULL;
        Error error = {0};

        assert_ok(buffer_append(&in, row->bytes, row->size));
        assert_true(connect_take_frame(&in, &message, &error) < 0);
        assert_string_equal(error.reason, row->reason);
        assert_null(message);
    }
}

/* Multipart */

/* Writes each part as <NAME|FILENAME>CONTENT, and adds a full stop once it is whole. */
static void transcribe(const MultipartEvent *event, Buffer *out) {
    if (event->type == MULTIPART_PART) {
        auto_free char *head = text_format("<%s|%s>", event->name ?: "-", event->filename ?: "-");
        append(out, head);
    } else if (event->type == MULTIPART_DATA)
        assert_ok(buffer_append(out, event->data, event->size));
    else
        append(out, ".");
}

static int read_body(const char *type, const Buffer *body, size_t piece_size, Buffer *out, Error *error) {
    ON_EXIT(multipart_done) MultipartReader reader = {0};

    int r = multipart_begin(&reader, type, error);
    for (size_t at = 0; r >= 0 && at < buffer_size(body); at += piece_size) {
        MultipartEvent event;

        assert_ok(
            multipart_add(&reader, buffer_data(body) + at, MIN(piece_size, buffer_size(body) - at), error));
        while ((r = multipart_next(&reader, &event, error)) > 0)
            transcribe(&event, out);
        assert_true(r < 0 || buffer_size(&reader.pending) <= MAX(MULTIPART_HEAD_MAX, piece_size));
    }
    return r < 0 ? r : multipart_finish(&reader, error);
}

static void test_forms_as_clients_write_them(void **state) {
    static const struct {
        const char *type, *body, *expected;
    } rows[] = {
        {FORM, FILE_HEAD "text\r\n--edge--\r\n", "<file|f>text."},
        {FORM, FILE_HEAD "\r\n--edge--", "<file|f>."},
        {FORM, "--edge--\r\n", ""},
        {FORM, "before\r\n--edge \t\r\n\r\nx\r\n--edge--after\r\n--edge\r\n\r\n", "<-|->x."},
        {FORM, FILE_HEAD "\r\n--edges\r\n--edge-\r\n--edge--", "<file|f>\r\n--edges\r\n--edge-."},
        {"Multipart/Form-Data;charset=\"a;boundary=no\" ; BOUNDARY=\"a b\"", "--a b\r\n\r\nx\r\n--a b--",
         "<-|->x."},
        {FORM,
         "--edge\r\nA: b\r\ncontent-disposition:form-data;filename=\"/a "
         "b/c;d\";name=file\r\n\r\n\r\n--edge--",
         "<file|/a b/c;d>."},
        {FORM, "--edge\r\nContent-Disposition: form-data; filename=\"a\\\"b\\\\c\\d\"\r\n\r\n\r\n--edge--",
         "<-|a\"b\\c\\d>."},
        {FORM,
         "--edge\r\nContent-Disposition: form-data; filename=x; "
         "filename*=UTF-8''%C3%A9%2F\r\n\r\n\r\n--edge--",
         "<-|é/>."},
    };

    for (EACH(row, rows)) {
        for (size_t piece_size = 1; piece_size <= strlen(row->body); piece_size++) {
            auto_buffer Buffer body = {0}, out = {0};
            Error error = {0};

            append(&body, row->body);
            assert_true(media_type_is(row->type, "multipart/form-data"));
            assert_accepted(read_body(row->type, &body, piece_size, &out, &error), &error);
            assert_ok(buffer_append(&out, "", 1));
            assert_string_equal((const char *)buffer_data(&out), row->expected);
        }
    }
}

static void test_a_bad_form_is_refused(void **state) {
    auto_free char *long_boundary = padded("multipart/form-data; boundary=", 'b', 101);
    auto_free char *long_head = padded("--edge\r\nA: ", 'b', 2 * MULTIPART_HEAD_MAX);
    const struct {
        const char *type, *body, *cause;
    } rows[] = {
        {"multipart/form-data", "", "must have a boundary"},
        {"multipart/form-data; boundary=\"edge", "", "must have a boundary"},
        {long_boundary, "", "must have a boundary"},
        {FORM, "", "ends before"},
        {FORM, FILE_HEAD "text", "ends before"},
        {FORM, FILE_HEAD "text\r\n--edge-", "ends before"},
        {FORM, long_head, "at most 32K"},
        {FORM, "--edge\r\nContent-Disposition: form-data; filename=\"f\r\n\r\n", "malformed"},
        {FORM, "--edge\r\nContent-Disposition: form-data; filename*=UTF-8''a%00\r\n\r\n", "malformed"},
        {FORM, "--edge\r\nContent-Disposition: form-data; filename*=UTF-8''a%4\r\n\r\n", "malformed"},
    };

    for (EACH(row, rows)) {
        auto_buffer Buffer body = {0}, out = {0};
        Error error = {0};

        append(&body, row->body);
        assert_refused(read_body(row->type, &body, 1000, &out, &error), &error, row->cause);
        /* No part has passed for a whole one. */
        assert_null(memchr(buffer_data(&out), '.', buffer_size(&out)));
    }
}

/* Content that comes as close to a delimiter as it can without being one. */
static void add_random_content(unsigned short seed[static 3], Buffer *content) {
    static const char *const pieces[] = {"\r", "\n",        "\r\n",        "\r\n\r\n",
                                         "-",  "\r\n--edg", "\r\n--edgex", "\r\n--edge x"};

    for (size_t count = random_below(seed, 30); count > 0; count--) {
        uint8_t byte = (uint8_t)random_below(seed, 'e');

        if (random_below(seed, 4))
            append(content, pieces[random_below(seed, COUNT_OF(pieces))]);
        else
            assert_ok(buffer_append(content, &byte, 1));
    }
}

static void test_any_content_comes_back_however_it_is_cut(void **state) {
    unsigned short seed[3] = {1, 6, 1};

    for (int round = 0; round < 3000; round++) {
        auto_buffer Buffer body = {0}, expected = {0}, out = {0};
        Error error = {0};

        for (size_t count = random_below(seed, 4); count > 0; count--) {
            auto_buffer Buffer content = {0};

            add_random_content(seed, &content);
            append(&body, FILE_HEAD);
            append(&expected, "<file|f>");
            assert_ok(buffer_append(&body, buffer_data(&content), buffer_size(&content)));
            assert_ok(buffer_append(&expected, buffer_data(&content), buffer_size(&content)));
            append(&body, "\r\n");
            append(&expected, ".");
        }
        append(&body, "--edge--");

        assert_accepted(read_body(FORM, &body, 1 + random_below(seed, 40), &out, &error), &error);
        assert_int_equal(buffer_size(&out), buffer_size(&expected));
        assert_memory_equal(buffer_data(&out), buffer_data(&expected), buffer_size(&out));
    }
}

/* Entries */

static void test_an_entry_is_worded_as_envd_does(void **state) {
    static const struct {
        const char *entry, *expected;
    } rows[] = {
        {"{'type':'file','mode':420,'size':5,'modified':1700000000.25,'attributes':{'e2b.a':'b','other':'c'}"
         "}",
         "{'type':'FILE_TYPE_FILE','permissions':'-rw-r--r--','mode':420,'size':'5','isSymlink':false,"
         "'modifiedTime':'2023-11-14T22:13:20.250000Z','metadata':{'a':'b'}}"},
        {"{'type':'directory','mode':1023,'modified':-0.5}",
         "{'type':'FILE_TYPE_DIRECTORY','permissions':'dtrwxrwxrwx','mode':511,"
         "'modifiedTime':'1969-12-31T23:59:59.500000Z'}"},
        {"{'type':'symlink','mode':511,'target':'g','target_type':'file','target_mode':384,'target_path':'/"
         "g'}",
         "{'type':'FILE_TYPE_FILE','permissions':'Lrwxrwxrwx','mode':384,'symlinkTarget':'/"
         "g','isSymlink':true}"},
        {"{'type':'symlink','mode':511,'target':'g'}",
         "{'type':'FILE_TYPE_UNSPECIFIED','mode':0,'symlinkTarget':'g','isSymlink':true}"},
    };

    for (EACH(row, rows)) {
        auto_json json_t *entry = json_of("{'name':'f','path':'/f','owner':'user','group':'user'}");
        auto_json json_t *expected = json_of(row->expected);
        const char *member;
        json_t *value;

        json_object_update_new(entry, json_of(row->entry));
        auto_json json_t *worded = envd_entry(entry);
        json_object_foreach (expected, member, value)
            if (!json_equal(value, json_object_get(worded, member)))
                fail_msg("%s is wrong in %s", member, json_dumps(worded, 0));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_frames_come_back_however_they_are_cut),
        cmocka_unit_test(test_the_last_frame_has_its_flag_and_length),
        cmocka_unit_test(test_a_bad_frame_is_refused),
        cmocka_unit_test(test_forms_as_clients_write_them),
        cmocka_unit_test(test_a_bad_form_is_refused),
        cmocka_unit_test(test_any_content_comes_back_however_it_is_cut),
        cmocka_unit_test(test_an_entry_is_worded_as_envd_does),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
