// Keeps state across requests. It answers each with the bytes that its connection has sent so far, those
// that all have sent, and the cycles of its clock from the first byte of this request to the last.
module tally (
  input  logic        clk, rst,
  input  logic [15:0] connection, ended_tdata,
  input  logic        ended_tvalid,
  output logic        ended_tready,
  input  logic [7:0]  s_axis_tdata,
  input  logic        s_axis_tlast, s_axis_tvalid,
  output logic        s_axis_tready,
  output logic [47:0] m_axis_tdata,
  output logic        m_axis_tlast, m_axis_tvalid,
  input  logic        m_axis_tready
);
  logic [15:0] own [16], all, cycles;
  wire takes = s_axis_tvalid && s_axis_tready;
  assign {s_axis_tready, m_axis_tlast} = {!m_axis_tvalid, 1'b1};
  assign m_axis_tdata = {cycles, all, own[connection[3:0]]};

  always_ff @(posedge clk) begin
    if (takes) {own[connection[3:0]], all} <= {own[connection[3:0]] + 16'd1, all + 16'd1};
    if (takes || cycles != 0 && !m_axis_tvalid) cycles <= cycles + 1;
    if (takes && s_axis_tlast) m_axis_tvalid <= 1;
    if (m_axis_tvalid && m_axis_tready) {m_axis_tvalid, cycles} <= 0;
    ended_tready <= ended_tvalid && !ended_tready;
    if (ended_tvalid && ended_tready) own[ended_tdata[3:0]] <= 0;
    if (rst) begin
      {all, cycles, m_axis_tvalid, ended_tready} <= 0;
      for (int i = 0; i < 16; i++) own[i] <= 0;
    end
  end
endmodule
