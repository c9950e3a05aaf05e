#include "filter-log.h"

#include <arpa/inet.h>

#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_log.h>

#include "confine.h"
#include "netlink.h"
#include "network.h"
#include "root-setup.h"

int filter_log_subscribe(int fd) {
    struct nfulnl_msg_config_mode mode = {htonl(LOGGED_PACKET_SIZE), NFULNL_COPY_PACKET};
    auto_netlink Netlink log = {0};

    assert_unprivileged();
    int r = netlink_adopt(&log, fd);
    if (r < 0)
        return r;
    struct nlmsghdr *request =
        netlink_begin_netfilter(&log, NFNL_SUBSYS_ULOG, NFULNL_MSG_CONFIG, 0, NETWORK_LOG_GROUP);
    mnl_attr_put_u8(request, NFULA_CFG_CMD, NFULNL_CFG_CMD_BIND);
    mnl_attr_put(request, NFULA_CFG_MODE, sizeof mode, &mode);
    mnl_attr_put_u32(request, NFULA_CFG_QTHRESH, htonl(1));
    return netlink_finish(&log, NULL, NULL);
}
