#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

namespace ladle::client {

// An array's bytes, which behave as a vector's do: they are the holder's, and a copy is a copy.
// They may lie in memory that a server has lent, which it gets back when they are destroyed.
class Bytes {
 public:
  Bytes() = default;
  Bytes(const Bytes& other) : own_(other.begin(), other.end()) {}
  Bytes(Bytes&&) noexcept = default;
  Bytes& operator=(Bytes other) noexcept {
    own_.swap(other.own_);
    lent_.swap(other.lent_);
    lent_size_ = other.lent_size_;
    return *this;
  }

  std::byte* data() { return is_lent() ? lent_.get() : own_.data(); }
  const std::byte* data() const { return is_lent() ? lent_.get() : own_.data(); }
  size_t size() const { return is_lent() ? lent_size_ : own_.size(); }
  bool empty() const { return size() == 0; }
  std::byte* begin() { return data(); }
  std::byte* end() { return data() + size(); }
  const std::byte* begin() const { return data(); }
  const std::byte* end() const { return data() + size(); }
  std::byte& operator[](size_t i) { return data()[i]; }
  const std::byte& operator[](size_t i) const { return data()[i]; }
  bool operator==(const Bytes& other) const { return std::ranges::equal(*this, other); }

  void resize(size_t size) {
    if (is_lent()) *this = Bytes(*this);
    own_.resize(size);
  }

  // For the loader.
  bool is_lent() const { return lent_ != nullptr; }
  void Borrow(std::shared_ptr<std::byte> data, size_t size) {
    own_ = std::vector<std::byte>();
    lent_ = std::move(data);
    lent_size_ = size;
  }

 private:
  std::vector<std::byte> own_;
  std::shared_ptr<std::byte> lent_;
  size_t lent_size_ = 0;
};

}  // namespace ladle::client
