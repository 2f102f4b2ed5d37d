//! The cryptography behind every TLS connection, in and out.

#[expect(deprecated, reason = "the post-quantum provider is a large C library to build")]
pub fn provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}
