//! Pictures in and out. The `image` crate decodes and encodes; all arithmetic on pixels is frit's.

use std::io::Cursor;
use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};
use frit::prelude::*;
use image::codecs::png::PngEncoder;
use image::metadata::Orientation;
use image::{ExtendedColorType, ImageDecoder, ImageEncoder, ImageFormat, ImageReader};

/// The weights of red, green and blue in grey, from ITU-R BT.601.
const LUMA: [f32; 3] = [0.299, 0.587, 0.114];
/// What shows through transparent pixels: against mid grey, both dark and light shapes have edges.
const BACKGROUND: f32 = 0.5;

/// A picture as its file has it.
pub struct Picture {
    /// `u8` or `u16`, with shape `[height, width, channels]`: grey or RGB, and then alpha if there is any.
    pub samples: AnyArray,
    /// How to turn it upright.
    pub orientation: Orientation,
}

impl Picture {
    /// The upright picture, from 0 for black to 1 for white.
    pub fn grey(&self) -> frit::Result<Array<f32>> {
        let white = if self.samples.dtype()? == DType::U8 { 255.0 } else { 65535.0 };
        let samples = self.samples.cast(DType::F32).typed::<f32>() * (1.0f32 / white);
        let channel = |index: usize| samples.slice(s![.., .., index]);
        let channels = samples.shape()?[2];

        let mut grey = match channels {
            1 | 2 => channel(0),
            _ => channel(0) * LUMA[0] + channel(1) * LUMA[1] + channel(2) * LUMA[2],
        };
        if matches!(channels, 2 | 4) {
            grey = (grey - BACKGROUND) * channel(channels - 1) + BACKGROUND;
        }
        Ok(match self.orientation {
            Orientation::NoTransforms => grey,
            Orientation::FlipHorizontal => grey.flip(1),
            Orientation::FlipVertical => grey.flip(0),
            Orientation::Rotate180 => grey.flip(..),
            Orientation::Rotate90FlipH => grey.transpose(),
            Orientation::Rotate90 => grey.transpose().flip(1),
            Orientation::Rotate270 => grey.transpose().flip(0),
            Orientation::Rotate270FlipH => grey.transpose().flip(..),
        })
    }
}

/// Reads a PNG or a JPEG, going by its contents and not by its name.
pub fn read(path: &Path, device: &Device) -> Result<Picture> {
    let bytes = std::fs::read(path)?;
    let Ok(format @ (ImageFormat::Png | ImageFormat::Jpeg)) = image::guess_format(&bytes) else {
        bail!("it is neither a PNG nor a JPEG; convert it to one of those");
    };
    ensure!(format != ImageFormat::Jpeg || !is_cut_short(&bytes), "the JPEG is cut short");
    let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
    reader.no_limits();
    let mut decoder = reader.into_decoder()?;
    let orientation = decoder.orientation()?;
    let color = decoder.color_type();
    let samples = match color.bytes_per_pixel() / color.channel_count() {
        1 => decode::<u8>(decoder, device)?,
        _ => decode::<u16>(decoder, device)?,
    };
    Ok(Picture { samples, orientation })
}

/// Whether a JPEG lacks its end marker. The decoder would fill in the missing part, and say nothing.
fn is_cut_short(jpeg: &[u8]) -> bool {
    // The segments that come before the pixels may hold a thumbnail, which has an end marker of its own.
    let mut rest = &jpeg[2..];
    while let [0xff, 0xc0..=0xcf | 0xdb..=0xfe, high, low, ..] = *rest {
        rest = rest.get(2 + usize::from(u16::from_be_bytes([high, low]))..).unwrap_or_default();
    }
    !rest.windows(2).any(|marker| marker == [0xff, 0xd9])
}

fn decode<T: Element + bytemuck::Pod>(decoder: impl ImageDecoder, device: &Device) -> Result<AnyArray> {
    let (width, height) = decoder.dimensions();
    let channels = decoder.color_type().channel_count();
    let mut samples = bytemuck::try_zeroed_vec::<T>(usize::try_from(decoder.total_bytes())? / size_of::<T>())
        .map_err(|()| anyhow!("its {width} x {height} pixels don't fit in memory"))?;
    decoder.read_image(bytemuck::cast_slice_mut(&mut samples))?;
    let samples = Array::from_vec(samples, [height, width, channels.into()], device);
    samples.check()?;
    Ok(samples.into())
}

/// Writes a grey PNG.
pub fn write(grey: &Array<u8>, path: &Path) -> Result<()> {
    let shape = grey.shape()?;
    let width = shape[1].try_into()?;
    let height = shape[0].try_into()?;
    let mut png = Vec::new();
    PngEncoder::new(&mut png).write_image(&grey.to_vec()?, width, height, ExtendedColorType::L8)?;
    Ok(std::fs::write(path, png)?)
}
