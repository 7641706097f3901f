//! The encodings of typed values and of lists, which are made of those in [`wire`](super::wire).

use super::value::{IdMap, List, MetricValue, Value};
use super::wire::{Decoder, Encoder};

impl<'a> Decoder<'a> {
    pub fn typed(&mut self) -> Option<Value> {
        Some(match self.u8()? {
            1 => Value::U8(self.u8()?),
            2 => Value::U16(u16::from_le_bytes(self.fixed()?)),
            3 => Value::U32(self.c32()?),
            4 => Value::U64(self.c64()?),
            5 => Value::I8(self.u8()?.cast_signed()),
            6 => Value::I16(i16::from_le_bytes(self.fixed()?)),
            7 => Value::I32(self.c32()?.cast_signed()),
            8 => Value::I64(self.s64()?),
            9 => Value::F32(f32::from_bits(self.u32()?)),
            10 => Value::F64(self.f64()?),
            value_type @ (11 | 12 | 14..=25) => Value::Id { value_type, id: self.c32()? },
            value_type => Value::Wide { value_type, bits: self.c64()? },
        })
    }

    pub fn ids(&mut self) -> Option<List<'a, u32>> {
        let count = self.c32()?;
        List::decode(self, count.into(), |item| item.c32())
    }

    pub fn few_ids(&mut self) -> Option<List<'a, u32>> {
        let count = self.u8()?;
        List::decode(self, count.into(), |item| item.c32())
    }

    pub fn members(&mut self) -> Option<List<'a, u64>> {
        let count = self.c32()?;
        List::decode(self, count.into(), |item| item.c64())
    }

    pub fn readings(&mut self) -> Option<List<'a, MetricValue>> {
        let count = self.u8()?;
        List::decode(self, count.into(), |item| {
            Some(MetricValue { value_type: item.u8()?, bits: item.c64()? })
        })
    }

    pub fn properties(&mut self) -> Option<List<'a, (u8, Value)>> {
        let count = self.u8()?;
        List::decode(self, count.into(), |item| Some((item.u8()?, item.typed()?)))
    }

    pub fn attributes(&mut self) -> Option<List<'a, (u32, Value)>> {
        let count = self.c32()?;
        List::decode(self, count.into(), |item| Some((item.c32()?, item.typed()?)))
    }

    pub fn id_map(&mut self) -> Option<IdMap<'a>> {
        let count = self.c64()?;
        Some(match self.u8()? {
            0 => IdMap::Dense(List::decode(self, count, |item| item.c64())?),
            _ => IdMap::Sparse(List::decode(self, count, |item| Some((item.c64()?, item.c64()?)))?),
        })
    }
}

impl Encoder {
    pub fn typed(&mut self, value: Value) {
        self.u8(value.value_type());
        match value {
            Value::U8(value) => self.u8(value),
            Value::U16(value) => self.fixed(value.into(), 2),
            Value::U32(value) | Value::Id { id: value, .. } => self.c32(value),
            Value::U64(value) | Value::Wide { bits: value, .. } => self.c64(value),
            Value::I8(value) => self.u8(value.cast_unsigned()),
            Value::I16(value) => self.fixed(value.cast_unsigned().into(), 2),
            Value::I32(value) => self.compressed(value.cast_unsigned().into()),
            Value::I64(value) => self.s64(value),
            Value::F32(value) => self.u32(value.to_bits()),
            Value::F64(value) => self.f64(value),
        }
    }

    fn count<T: TryFrom<usize> + Default>(&mut self, count: usize) -> T {
        let count = T::try_from(count);
        self.has_failed |= count.is_err();
        count.unwrap_or_default()
    }

    pub fn ids(&mut self, ids: List<'_, u32>) {
        let count = self.count(ids.len());
        self.c32(count);
        ids.for_each(|id| self.c32(id));
    }

    pub fn few_ids(&mut self, ids: List<'_, u32>) {
        let count = self.count(ids.len());
        self.u8(count);
        ids.for_each(|id| self.c32(id));
    }

    pub fn members(&mut self, members: List<'_, u64>) {
        let count = self.count(members.len());
        self.c32(count);
        members.for_each(|member| self.c64(member));
    }

    pub fn readings(&mut self, values: List<'_, MetricValue>) {
        let count = self.count(values.len());
        self.u8(count);
        for MetricValue { value_type, bits } in values {
            self.u8(value_type);
            self.c64(bits);
        }
    }

    pub fn properties(&mut self, properties: List<'_, (u8, Value)>) {
        let count = self.count(properties.len());
        self.u8(count);
        for (property, value) in properties {
            self.u8(property);
            self.typed(value);
        }
    }

    pub fn attributes(&mut self, attributes: List<'_, (u32, Value)>) {
        let count = self.count(attributes.len());
        self.c32(count);
        for (attribute, value) in attributes {
            self.c32(attribute);
            self.typed(value);
        }
    }

    pub fn id_map(&mut self, map: IdMap<'_>) {
        match map {
            IdMap::Dense(ids) => {
                self.c64(ids.len() as u64);
                self.u8(0);
                ids.for_each(|id| self.c64(id));
            }
            IdMap::Sparse(pairs) => {
                self.c64(pairs.len() as u64);
                self.u8(1);
                pairs.flat_map(<[u64; 2]>::from).for_each(|id| self.c64(id));
            }
        }
    }
}
