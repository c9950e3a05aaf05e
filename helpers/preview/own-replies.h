/* The replies that the listener gives itself, in place of a guest. */
#pragma once

#include "visitor-request.h"

/* Whether the connection can take another request after one of these replies. */
bool own_reply_keeps_alive(const VisitorRequest *request);

/* Explains a reason. The text is fixed, because a stranger may read it. The request may be incomplete. */
int own_reply_refuse(const VisitorRequest *request, const char *reason, Buffer *out);
/* Whether the reason is one that the visitor or the sandbox causes, as opposed to a fault of the host. */
bool own_reply_expects(const char *reason);

/* Sends the browser to the same address without its token. Unless `lifetime` is 0, it also stores that token
 * as a cookie for so long. */
int own_reply_redirect(const VisitorRequest *request, usec_t lifetime, Buffer *out);
