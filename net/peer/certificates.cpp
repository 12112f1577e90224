#include "net/peer/certificates.hpp"

#include <sakia/error.hpp>
#include "core/file.hpp"
#include "core/ids.hpp"
#include "core/text.hpp"
#include "net/openssl.hpp"
#include "net/peer/peer.hpp"

#include <fcntl.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <unistd.h>

#include <cerrno>
#include <set>

namespace sakia::impl {
namespace {

constexpr const char* authority_name = "ca";
constexpr int authority_days = 3653;

struct Credential {
  Owned<EVP_PKEY, ::EVP_PKEY_free> key;
  Owned<X509, ::X509_free> certificate;
};

struct NewFile {
  std::filesystem::path path;
  std::string bytes;
  mode_t mode;
};

void expect_made(bool is_made) {
  if (!is_made) throw Error{"cannot make a certificate: " + take_openssl_error()};
}

void add_extension(X509* certificate, X509* issuer, int kind, const std::string& value) {
  X509V3_CTX context{};
  ::X509V3_set_ctx(&context, issuer, certificate, nullptr, nullptr, 0);
  const Owned<X509_EXTENSION, ::X509_EXTENSION_free> extension{
      ::X509V3_EXT_conf_nid(nullptr, &context, kind, value.c_str())};
  expect_made(extension && ::X509_add_ext(certificate, extension.get(), -1) == 1);
}

/// It lacks an issuer, an end and a signature. `field` is the part of the subject that gets `name`.
Credential start_credential(const char* field, const std::string& name) {
  Credential made;
  made.key.reset(::EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"));
  made.certificate.reset(::X509_new());
  X509* certificate = made.certificate.get();
  // It starts a day ago, for machines whose clocks are behind.
  expect_made(
      made.key && certificate != nullptr && ::X509_set_version(certificate, X509_VERSION_3) == 1 &&
      ::ASN1_INTEGER_set_uint64(::X509_get_serialNumber(certificate), random_origin() | 1) == 1 &&
      ::X509_time_adj_ex(::X509_getm_notBefore(certificate), -1, 0, nullptr) != nullptr &&
      ::X509_NAME_add_entry_by_txt(::X509_get_subject_name(certificate), field, MBSTRING_ASC,
                                   reinterpret_cast<const unsigned char*>(name.c_str()), -1, -1,
                                   0) == 1 &&
      ::X509_set_pubkey(certificate, made.key.get()) == 1);
  return made;
}

void sign_with(const Credential& issuer, X509* certificate) {
  X509* authority = issuer.certificate.get();
  expect_made(::X509_set_issuer_name(certificate, ::X509_get_subject_name(authority)) == 1);
  add_extension(certificate, authority, NID_subject_key_identifier, "hash");
  add_extension(certificate, authority, NID_authority_key_identifier, "keyid");
  expect_made(::X509_sign(certificate, issuer.key.get(), ::EVP_sha256()) > 0);
}

Credential make_authority() {
  Credential made = start_credential("CN", "Sakia cluster " + std::to_string(random_origin()));
  X509* certificate = made.certificate.get();
  expect_made(::X509_time_adj_ex(::X509_getm_notAfter(certificate), authority_days, 0, nullptr) !=
              nullptr);
  add_extension(certificate, certificate, NID_basic_constraints, "critical,CA:TRUE,pathlen:0");
  add_extension(certificate, certificate, NID_key_usage, "critical,keyCertSign,cRLSign");
  sign_with(made, certificate);
  return made;
}

Credential read_authority(const NodeTlsFiles& files) {
  const auto open = [](const std::filesystem::path& path) {
    Owned<BIO, ::BIO_free> file{::BIO_new_file(path.c_str(), "re")};
    if (file) return file;
    throw UsageError{"cannot read " + quote(path.native()) + ": " + take_openssl_error() +
                     "; adding a node takes the CA's certificate and its key"};
  };
  Credential read;
  read.certificate.reset(
      ::PEM_read_bio_X509(open(files.certificate).get(), nullptr, refuse_passphrase, nullptr));
  read.key.reset(
      ::PEM_read_bio_PrivateKey(open(files.key).get(), nullptr, refuse_passphrase, nullptr));
  X509* certificate = read.certificate.get();
  if (certificate == nullptr || !read.key || ::X509_check_ca(certificate) == 0 ||
      ::X509_check_private_key(certificate, read.key.get()) != 1) {
    ::ERR_clear_error();
    throw UsageError{quote(files.certificate.native()) + " and " + quote(files.key.native()) +
                     " must be a CA's certificate and its key, in PEM with no passphrase"};
  }
  if (::X509_cmp_current_time(::X509_get0_notAfter(certificate)) <= 0) {
    throw UsageError{"the CA in " + quote(files.certificate.native()) +
                     " has expired; make a new one in another folder"};
  }
  return read;
}

std::string alternative_name(const std::string& host) {
  const Owned<ASN1_OCTET_STRING, ::ASN1_OCTET_STRING_free> address{::a2i_IPADDRESS(host.c_str())};
  constexpr std::string_view allowed =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-.:";
  if (host.empty() || host.find_first_not_of(allowed) != std::string::npos ||
      (!address && host.find(':') != std::string::npos)) {
    throw UsageError{quote(host) + " is not a host name or an IP address"};
  }
  return (address ? "IP:" : "DNS:") + host;
}

Credential certify(const CertifiedNode& node, const Credential& issuer) {
  // An etcd that has users refuses a client whose certificate has a common name.
  Credential made = start_credential("OU", node.name);
  X509* certificate = made.certificate.get();
  X509* authority = issuer.certificate.get();
  expect_made(::X509_set1_notAfter(certificate, ::X509_get0_notAfter(authority)) == 1);
  add_extension(certificate, authority, NID_basic_constraints, "critical,CA:FALSE");
  add_extension(certificate, authority, NID_key_usage, "critical,digitalSignature");
  add_extension(certificate, authority, NID_ext_key_usage, "serverAuth,clientAuth");
  std::string names;
  for (const std::string& host : node.hosts) {
    names += (names.empty() ? "" : ",") + alternative_name(host);
  }
  if (!names.empty()) add_extension(certificate, authority, NID_subject_alt_name, names);
  sign_with(issuer, certificate);
  return made;
}

void add_files(std::vector<NewFile>& out, const Credential& made, const NodeTlsFiles& paths) {
  const auto pem = [](auto write) {
    const Owned<BIO, ::BIO_free> text{::BIO_new(::BIO_s_mem())};
    expect_made(text && write(text.get()) == 1);
    char* data = nullptr;
    const long size = BIO_get_mem_data(text.get(), &data);
    return std::string(data, size);
  };
  const auto write_key = [&](BIO* to) {
    return ::PEM_write_bio_PrivateKey(to, made.key.get(), nullptr, nullptr, 0, nullptr, nullptr);
  };
  const auto write_certificate = [&](BIO* to) {
    return ::PEM_write_bio_X509(to, made.certificate.get());
  };
  out.push_back({paths.key, pem(write_key), 0600});
  out.push_back({paths.certificate, pem(write_certificate), 0644});
}

void write_all_or_none(std::span<const NewFile> files) {
  std::size_t made = 0;
  try {
    for (const NewFile& file : files) {
      const std::string name = quote(file.path.native());
      const Fd fd{::open(file.path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, file.mode)};
      if (!fd && errno == EEXIST) {
        throw UsageError{name + " exists; to replace a certificate, remove it and its key first"};
      }
      if (!fd) throw_errno("cannot make " + name);
      ++made;
      write_all(fd.get(), file.bytes, name);
      if (::fsync(fd.get()) != 0) throw_errno("cannot write " + name);
    }
  } catch (...) {
    for (const NewFile& file : files.first(made)) ::unlink(file.path.c_str());
    throw;
  }
}

}  // namespace

void make_certificates(const std::filesystem::path& folder, std::span<const CertifiedNode> nodes) {
  std::set<std::string_view> names;
  for (const CertifiedNode& node : nodes) {
    check_node_name(node.name);
    if (node.name == authority_name) throw UsageError{"\"ca\" names the CA; choose another name"};
    if (!names.insert(node.name).second) throw UsageError{quote(node.name) + " is named twice"};
  }
  const NodeTlsFiles paths = tls_files_of(folder, authority_name);
  std::error_code ignored;  // Opening gives the cause.
  const bool has_authority = exists(paths.certificate, ignored) || exists(paths.key, ignored);
  const Credential authority = has_authority ? read_authority(paths) : make_authority();

  std::vector<NewFile> files;
  if (!has_authority) add_files(files, authority, paths);
  for (const CertifiedNode& node : nodes) {
    add_files(files, certify(node, authority), tls_files_of(folder, node.name));
  }
  create_directories(folder, ignored);
  write_all_or_none(files);
}

NodeTlsFiles tls_files_of(const std::filesystem::path& folder, const std::string& node) {
  return {folder / "ca.pem", folder / (node + ".pem"), folder / (node + ".key")};
}

}  // namespace sakia::impl
