#include "launcher/adapters/socket_owner.hpp"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include "common/error.hpp"
#include "common/fd.hpp"

namespace ringrun::launcher {

// SO_PEERCRED knows nothing about TCP, and /proc/net/tcp lists every socket of the host.
std::optional<uid_t> peer_user(int socket) {
  sockaddr_in own{};
  sockaddr_in peer{};
  socklen_t size = sizeof own;
  if (::getsockname(socket, reinterpret_cast<sockaddr*>(&own), &size) != 0 ||
      ::getpeername(socket, reinterpret_cast<sockaddr*>(&peer), &size) != 0) {
    return std::nullopt;
  }

  struct {
    nlmsghdr header;
    inet_diag_req_v2 body;
  } question{{.nlmsg_len = sizeof question,
              .nlmsg_type = SOCK_DIAG_BY_FAMILY,
              .nlmsg_flags = NLM_F_REQUEST},
             {.sdiag_family = AF_INET,
              .sdiag_protocol = IPPROTO_TCP,
              .id = {.idiag_sport = peer.sin_port,
                     .idiag_dport = own.sin_port,
                     .idiag_src = {peer.sin_addr.s_addr},
                     .idiag_dst = {own.sin_addr.s_addr},
                     .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}}};
  struct {
    nlmsghdr header;
    inet_diag_msg body;
  } answer{};
  constexpr std::string_view kAction = "cannot ask the kernel whose connection this is";
  const Fd kernel(
      checked(::socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG), kAction));
  checked(::send(kernel.get(), &question, sizeof question, 0), kAction);
  checked(::recv(kernel.get(), &answer, sizeof answer, MSG_DONTWAIT), kAction);

  // A closed socket has no inode and passes for root's. If it is gone, a listener may answer.
  if (answer.header.nlmsg_type != SOCK_DIAG_BY_FAMILY || answer.body.idiag_inode == 0 ||
      answer.body.id.idiag_dport != own.sin_port) {
    return std::nullopt;
  }
  return answer.body.idiag_uid;
}

}  // namespace ringrun::launcher
