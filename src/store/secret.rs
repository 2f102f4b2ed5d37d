//! A hash that stands in for bytes which senders choose.

use xxhash_rust::xxh3::xxh3_128_with_secret;

/// Random and never stored, so that nobody can choose bytes that collide.
pub struct Secret([u8; 192]);

impl Secret {
    pub fn random() -> Self {
        Self(rand::random())
    }

    #[inline]
    pub fn digest(&self, bytes: &[u8]) -> u128 {
        xxh3_128_with_secret(bytes, &self.0)
    }
}
