/* Decides whether a request may reach a guest. Every request is decided by itself, because a proxy in front
 * may send those of several visitors over one connection. */
#pragma once

#include "preview-access.h"
#include "visitor-request.h"

/* All zeroes admits nobody. */
typedef struct Admission {
    PreviewName name;
    json_t *preview; /* The row that admits the visitor. */
    bool is_by_url;  /* The token in the URL is the one that matched. */
} Admission;

/* A refusal has one of the reasons of own-replies.c. */
int admission_decide(Service *service, const PreviewBase *base, const VisitorRequest *request,
                     Admission *admission, Error *error);
void admission_done(Admission *admission);
