#include "paging.h"

#define PAGE_SIZE_MAX 100

static int read_limit(const Call *call, uint64_t *limit, Error *error) {
    const char *text = call_argument(call, "limit");

    if (!text)
        return 0;
    if (!text_to_number(text, limit) || *limit == 0)
        return refuse(error, "bad_request", "limit must be a number above 0");
    *limit = MIN(*limit, PAGE_SIZE_MAX);
    return 0;
}

/* Gives the sequence number of the resource that the token names, or 0 for the first page. */
static int read_token(Call *call, ResourceKind kind, uint64_t *ret, Error *error) {
    const char *token = call_argument(call, "nextToken");
    auto_json json_t *row = NULL;

    if (token && token[0]) {
        int r = resource_find(&call->request, kind, token, &row, error);
        if (r < 0 && (has_reason(error, "no_sandbox") || has_reason(error, "no_snapshot")))
            return refuse(error, "bad_request", "nextToken is not one that this list gave, or is too old");
        if (r < 0)
            return r;
    }
    *ret = json_get_number(row, "seq", 0);
    return 0;
}

static bool is_on_earlier_page(const Listing *listing, const json_t *row, uint64_t last) {
    uint64_t number = json_get_number(row, "seq", 0);

    if (last == 0)
        return false;
    return listing->is_ascending ? number <= last : number >= last;
}

int paging_reply(Call *call, const Listing *listing, Error *error) {
    uint64_t limit = listing->is_unpaged ? UINT32_MAX : PAGE_SIZE_MAX, last = 0;
    auto_json json_t *rows = NULL, *items = json_array();
    const char *token = "";

    int r = read_limit(call, &limit, error);
    if (r < 0)
        return r;
    r = read_token(call, listing->kind, &last, error);
    if (r < 0)
        return r;
    r = resource_list(&call->request, listing->kind, &(Page){.limit = UINT32_MAX}, &rows, error);
    if (r < 0)
        return r;

    /* One item beyond the limit shows that there is another page. */
    size_t count = json_array_size(rows);
    for (size_t i = 0; i < count && json_array_size(items) <= limit; i++) {
        const json_t *row = json_array_get(rows, listing->is_ascending ? count - 1 - i : i);
        if (is_on_earlier_page(listing, row, last))
            continue;
        if (json_array_size(items) < limit)
            token = json_get_text(row, "id", "");
        r = listing->add_item(call, row, listing->userdata, items, error);
        if (r < 0)
            return r;
    }

    if (json_array_size(items) > limit) {
        json_array_remove(items, limit);
        r = call_add_header(call, "X-Next-Token", token, error);
        if (r < 0)
            return r;
    }
    return call_reply_json(call, 200, TAKE(items), error);
}
