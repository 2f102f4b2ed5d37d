//! A blocking gRPC client, with a connection for each call.

use axum::http::uri::PathAndQuery;
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use tokio::net::TcpStream;
use tonic::codec::CompressionEncoding;
use tonic::{Request, Status};
use tonic_prost::ProstCodec;

#[derive(Clone)]
pub struct Grpc {
    address: String,
    metadata: Vec<(&'static str, String)>,
    pub compression: Option<CompressionEncoding>,
}

impl Grpc {
    pub fn new(address: &str) -> Self {
        Self { address: address.into(), metadata: Vec::new(), compression: None }
    }

    pub fn with(&self, name: &'static str, value: &str) -> Self {
        let mut changed = self.clone();
        changed.metadata.push((name, value.into()));
        changed
    }

    pub fn with_token(&self, token: &str) -> Self {
        self.with("authorization", &format!("Bearer {token}"))
    }

    /// All messages of the reply.
    pub fn call<R: Message + Default + 'static>(
        &self,
        path: &'static str,
        request: impl Message + 'static,
    ) -> Result<Vec<R>, Status> {
        block_on(self.start(path, request))
    }

    /// Dropping the future closes the connection, once its runtime goes on or ends.
    pub async fn start<R: Message + Default + 'static>(
        &self,
        path: &'static str,
        request: impl Message + 'static,
    ) -> Result<Vec<R>, Status> {
        let socket = TokioIo::new(TcpStream::connect(&self.address).await?);
        let (sender, connection) =
            hyper::client::conn::http2::handshake(TokioExecutor::new(), socket).await.unwrap();
        tokio::spawn(connection);
        let service = tower::service_fn(move |request| sender.clone().send_request(request));
        let origin = format!("http://{}", self.address).parse().unwrap();
        let mut client = tonic::client::Grpc::with_origin(service, origin);
        if let Some(encoding) = self.compression {
            client = client.send_compressed(encoding).accept_compressed(encoding);
        }
        let mut request = Request::new(request);
        for (name, value) in &self.metadata {
            request.metadata_mut().insert(*name, value.parse().unwrap());
        }
        let (path, codec) = (PathAndQuery::from_static(path), ProstCodec::default());
        let mut reply = client.server_streaming(request, path, codec).await?.into_inner();
        let mut messages = Vec::new();
        while let Some(message) = reply.message().await? {
            messages.push(message);
        }
        Ok(messages)
    }
}

pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}
