// Authorises SSH keys through cloud-init, beside whatever the user gave it to do.
#pragma once

#include "text.hpp"

namespace aws {

/// The most user data that EC2 takes, before base64.
inline constexpr std::size_t user_data_limit = 16384;

/// User data that does all that `own` does and lets `user` log in with `keys`, compressed if it
/// would not fit otherwise. Nothing if `own` is not meant for cloud-init: whatever reads it instead
/// would not understand the result.
std::optional<std::string> with_keys(const std::string& own, const std::string& user,
                                     const Strings& keys);

}  // namespace aws
