/* Published ports: describing them for their owner, and reaching their sandbox as their relay. */
#pragma once

#include "client-port.h"
#include "published-port.h"

/* Adds the member "publish" to the description of a sandbox that has "name" and "state", if that
 * publishes a port. */
void client_add_published_ports(json_t *sandbox);

/* The rest is for the relay. It runs as a user of its own, who can open a sandbox's published ports and wake
 * the sandbox for that, and can do nothing else to it. So it cannot use client_connect_awake(). */

/* Asks sbx-launch. Returns 1 if the port's sandbox is paused, and 0 if there is no such paused sandbox. */
int client_published_is_paused(const PublishedPort *port, Error *error);
/* Opens a connection to the port, and first wakes the sandbox if it sleeps. */
int client_open_published(const PublishedPort *port, PortConnection *ret, Error *error);
