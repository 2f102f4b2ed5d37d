//! Exemplars, one by one. They are few, and their trace ids do not compress.

use super::{Input, Malformed, Output};
use crate::model::{Exemplar, Millis};

pub fn encode(exemplar: &Exemplar, out: &mut Vec<u8>) {
    out.put_signed(exemplar.time.0);
    out.put_float(exemplar.value);
    out.put_unsigned(exemplar.labels.iter().count() as u64);
    for (name, value) in exemplar.labels.iter() {
        out.put_sized(name.as_bytes());
        out.put_sized(value.as_bytes());
    }
}

pub fn decode(input: &mut Input<'_>) -> Result<Exemplar, Malformed> {
    let (time, value) = (Millis(input.signed()?), input.float()?);
    let pairs = (0..input.count()?).map(|_| Ok((input.text()?, input.text()?)));
    Ok(Exemplar { time, value, labels: pairs.collect::<Result<_, _>>()? })
}
