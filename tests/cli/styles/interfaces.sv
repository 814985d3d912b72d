// Inverts each byte. Its streams are interfaces, which carry their own parameters.
interface axis_if #(parameter DATA_W = 8);
  logic [DATA_W-1:0]   tdata;
  logic [DATA_W/8-1:0] tkeep, tstrb;
  logic [3:0]          tid;
  logic                tlast, tvalid, tready;
  modport src (output tdata, tkeep, tstrb, tid, tlast, tvalid, input tready);
  modport snk (input tdata, tkeep, tstrb, tid, tlast, tvalid, output tready);
endinterface

module invert (input logic clk, rst, axis_if.snk s_axis, axis_if.src m_axis);
  assign s_axis.tready = !m_axis.tvalid || m_axis.tready;
  assign {m_axis.tstrb, m_axis.tid} = {m_axis.tkeep, 4'd0};
  always_ff @(posedge clk) begin
    if (s_axis.tready) begin
      {m_axis.tvalid, m_axis.tlast, m_axis.tkeep} <= {s_axis.tvalid, s_axis.tlast, s_axis.tkeep};
      m_axis.tdata <= ~s_axis.tdata;
    end
    if (rst) m_axis.tvalid <= 0;
  end
endmodule
