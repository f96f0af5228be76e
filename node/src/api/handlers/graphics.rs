//! Images that scripts lay over a pane.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt};
use zynk_protocol::calls::pane::{GraphicsClear, GraphicsInfo, GraphicsSet, GraphicsStream};
use zynk_protocol::calls::{Call, Reply, Request, Response};
use zynk_protocol::graphics::ImageHeader;
use zynk_protocol::image::MAX_FILE;
use zynk_protocol::screen::{MouseEncoding, Size};
use zynk_protocol::{Error, Result};

use crate::api::connection::{Reader, Writer};
use crate::api::context::Context;
use crate::api::{attach, dispatch};
use crate::pane::Pane;
use crate::terminal::{Gallery, MAX_LAYERS};

const MAX_HEADER: u64 = 64 << 10;
const FRAME_DUE: Duration = Duration::from_secs(30);

fn terminal(cx: &Context, id: &str) -> Result<Pane> {
    if !cx.node.workspaces.around.config.borrow().experimental.kitty_graphics {
        return Err(
            Error::new("feature_disabled", "pane graphics are off").next("set `experimental.kitty_graphics = true`")
        );
    }
    cx.terminal(&cx.pane(id)?)
}

/// Changes the layers, unless a stream owns them.
async fn change(pane: &Pane, edit: impl FnOnce(&mut Gallery, Size) -> Result<()> + Send + 'static) -> Result<Reply> {
    let conflict = || Error::new("stream_conflict", "a stream owns this pane's images").next("close it first");
    pane.hang(move |gallery, size| if gallery.streaming { Err(conflict()) } else { edit(gallery, size) })
        .await
        .map(|()| Reply::Ok)
}

pub(crate) async fn set(cx: &Context, call: GraphicsSet) -> Result<Reply> {
    let (pane, data) = (terminal(cx, &call.pane_id)?, data_encoding::BASE64.decode(call.data_base64.as_bytes()));
    let data = data.map_err(|cause| Error::new("invalid_image", format!("data_base64: {cause}")))?;
    let header = ImageHeader {
        format: call.format,
        image_width: call.image_width,
        image_height: call.image_height,
        placement: call.placement,
        data_length: None,
    };
    change(&pane, move |gallery, size| {
        gallery.set_layer(super::label(call.layer_id).unwrap_or_default(), call.z_index, header, data, size)
    })
    .await
}

pub(crate) async fn clear(cx: &Context, call: GraphicsClear) -> Result<Reply> {
    let clear = |gallery: &mut Gallery, _| {
        gallery.clear_layer(super::label(call.layer_id).as_deref());
        Ok(())
    };
    change(&terminal(cx, &call.pane_id)?, clear).await
}

pub(crate) async fn info(cx: &Context, call: GraphicsInfo) -> Result<Reply> {
    let pane = terminal(cx, &call.pane_id)?;
    let ((cell_width_px, cell_height_px), mouse) =
        pane.inspect(|terminal| (terminal.cell_pixels(), terminal.modes().mouse_encoding)).await?;
    let (pane_visible, pixel_mouse) = (cx.node.clients.show(pane.terminal), mouse == MouseEncoding::SgrPixels);
    Ok(Reply::PaneGraphicsInfo {
        cell_width_px,
        cell_height_px,
        pane_visible,
        max_layers_per_pane: MAX_LAYERS,
        pixel_mouse,
    })
}

async fn frame(reader: &mut Reader) -> io::Result<(ImageHeader, Vec<u8>)> {
    let (mut line, mut data) = (Vec::new(), Vec::new());
    reader.take(MAX_HEADER).read_until(b'\n', &mut line).await?;
    let header: ImageHeader = serde_json::from_slice(&line)?;
    let length = header
        .data_length
        .filter(|length| *length <= MAX_FILE)
        .ok_or_else(|| io::Error::other("data_length is at most 16 MiB"))?;
    if reader.take(length as u64).read_to_end(&mut data).await? < length {
        Err(io::ErrorKind::UnexpectedEof.into())
    } else {
        Ok((header, data))
    }
}

async fn take_frames(pane: &Pane, call: GraphicsStream, reader: &mut Reader) -> Result<()> {
    while reader.fill_buf().await.is_ok_and(|waiting| !waiting.is_empty()) {
        let read = tokio::time::timeout(FRAME_DUE, frame(reader)).await.unwrap_or_else(|late| Err(late.into()));
        let ((header, data), name) = (
            read.map_err(|cause| Error::new("invalid_image", cause))?,
            super::label(call.layer_id.clone()).unwrap_or_default(),
        );
        let closed = || Error::new("stream_closed", "pane graphics were turned off");
        pane.hang(move |gallery, size| {
            if gallery.streaming { gallery.set_layer(name, call.z_index, header, data, size) } else { Err(closed()) }
        })
        .await?;
    }
    Ok(())
}

/// Ends a stream's claim, however the stream ends.
struct Claim(Pane, String);

impl Drop for Claim {
    fn drop(&mut self) {
        let (pane, name) = (self.0.clone(), std::mem::take(&mut self.1));
        let release = move |gallery: &mut Gallery, _| {
            gallery.streaming = false;
            gallery.clear_layer(Some(&name));
            Ok(())
        };
        tokio::spawn(async move { pane.hang(release).await });
    }
}

pub(in crate::api) async fn stream(
    cx: Context,
    mut request: Request,
    mut reader: Reader,
    mut writer: Writer,
) -> io::Result<()> {
    let (id, cx) = (request.id.clone(), Context { scope: request.scope.clone(), ..cx });
    let destination = cx.destination(&mut request);
    if let Ok(Some(node)) = destination {
        return attach::relay(&cx, node, request, reader, writer).await;
    }
    let streaming = async {
        destination.and_then(|_| dispatch::admit(&cx, GraphicsStream::METHOD, GraphicsStream::RIGHT))?;
        let call: GraphicsStream = dispatch::parse_params(request)?;
        let pane = terminal(&cx, &call.pane_id)?;
        let claim = |gallery: &mut Gallery, _| {
            gallery.streaming = true;
            Ok(())
        };
        let (accepted, _claim) =
            (change(&pane, claim).await?, Claim(pane.clone(), super::label(call.layer_id.clone()).unwrap_or_default()));
        writer
            .write_all(Response::new(id.clone(), Ok(accepted)).to_line().as_bytes())
            .await
            .map_err(Error::internal)?;
        take_frames(&pane, call, &mut reader).await
    };
    let Err(error) = streaming.await else { return Ok(()) };
    writer.write_all(dispatch::refusal(id, error).as_bytes()).await
}
