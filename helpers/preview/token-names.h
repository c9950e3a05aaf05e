/* The places in which a visitor presents a token. sbx-preview(8) promises these names. */
#pragma once

#define TOKEN_HEADER "Sbx-Preview-Token"
#define TOKEN_HEADER_OF_E2B "E2B-Traffic-Access-Token"
#define TOKEN_COOKIE "sbx-preview"
/* A browser lets no other host set a cookie with this prefix, but it accepts one only over HTTPS. */
#define TOKEN_COOKIE_SECURE "__Host-" TOKEN_COOKIE
