/* Answers whether a task could start from a snapshot, or mount a volume, on this host. */
#pragma once

#include "settings.h"

/* The request names one `snapshot` or one `volume`. That is the caller's own, or for the user sbx-api a loan.
 * client-asset.h describes the answer. */
int answer_asset(Settings *host, const json_t *request, json_t *answer, Error *error);
