/* Turning the body of a create into an order for lib/service, and into the new sandbox's record. */
#pragma once

#include "call.h"

/* Both outputs start as empty objects. */
int create_order_read(Call *call, const json_t *body, uint64_t default_timeout, json_t *order, json_t *record,
                      Error *error);
