// In the style of FINN: it runs freely, and has no `tlast`. It inverts each word, which comes out only
// as the one after the next goes in.
module bare #(parameter BYTES = 1) (
  input  logic               clk, rst,
  input  logic [8*BYTES-1:0] s_axis_tdata,
  input  logic               s_axis_tvalid,
  output logic               s_axis_tready,
  output logic [8*BYTES-1:0] m_axis_tdata,
  output logic               m_axis_tvalid,
  input  logic               m_axis_tready
);
  logic [8*BYTES-1:0] first;
  logic [1:0]         is_full;
  assign {m_axis_tvalid, s_axis_tready} = {s_axis_tvalid && is_full[1], m_axis_tready};

  always_ff @(posedge clk) begin
    if (s_axis_tvalid && s_axis_tready) begin
      {m_axis_tdata, first, is_full} <= {first, ~s_axis_tdata, is_full[0], 1'b1};
    end
    if (rst) is_full <= 0;
  end
endmodule
