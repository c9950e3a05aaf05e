/* The pages of E2B's lists. A page's token is the id of the last resource on the page before. */
#pragma once

#include "call.h"
#include "resource.h"

/* Appends the item for a row of the registry to `items`, unless the list's filters leave it out. */
typedef int (*ItemAdder)(Call *call, const json_t *row, void *userdata, json_t *items, Error *error);

typedef struct Listing {
    ResourceKind kind;
    bool is_ascending; /* The oldest comes first. */
    bool is_unpaged;
    ItemAdder add_item;
    void *userdata;
} Listing;

/* Replies with the page that the parameters limit and nextToken ask for. */
int paging_reply(Call *call, const Listing *listing, Error *error);
